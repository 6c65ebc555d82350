"""Cells on their way into a file."""
