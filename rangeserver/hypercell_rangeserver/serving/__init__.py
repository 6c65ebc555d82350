"""Clients' requests: reads, writes, conditional writes and their admission."""
