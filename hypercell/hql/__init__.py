"""HQL: `parser` turns bytes into `statements`, and a `session` runs them over the client and returns `results`."""
