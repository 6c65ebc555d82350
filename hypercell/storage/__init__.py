"""The storage that holds cell stores and logs: its interface, and the client of the DFS broker."""
