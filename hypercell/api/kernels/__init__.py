"""The kernel that converts between packed cells and Python objects."""
