"""HQL: `syntax` turns bytes into `statements`; a `session` runs them over the client and returns `results`."""
