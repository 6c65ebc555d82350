"""Which user has which right on which namespace, and logins by password. TLS and certificates are in `rpc`."""
