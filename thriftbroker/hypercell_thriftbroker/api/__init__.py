"""The methods of the API, by subject. `codec.Method` says what such a function takes and returns."""
