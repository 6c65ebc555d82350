"""Calls between Hypercell's own processes."""
