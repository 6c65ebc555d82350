"""The compiled part of change files."""
