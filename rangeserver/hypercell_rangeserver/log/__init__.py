"""The commit log: one for each incarnation of a range server."""
