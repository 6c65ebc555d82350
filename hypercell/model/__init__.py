"""The data model: what clients and servers must agree on."""
