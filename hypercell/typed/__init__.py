"""Typed tables, as clients and range servers both see them."""
