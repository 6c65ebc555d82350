"""Authorization: which user has which right on which namespace. Authentication (mutual TLS) is in `rpc`."""
