"""The kernel between packed cells and Python objects."""
