"""Files on their way into a table."""
