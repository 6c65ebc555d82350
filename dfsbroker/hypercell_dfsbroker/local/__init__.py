"""Storage in a folder of a local disk."""
