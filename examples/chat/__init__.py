"""A chat program over the CQL driver, with full-text search that the change feed keeps up to date."""
