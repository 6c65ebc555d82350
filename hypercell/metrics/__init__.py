"""Collects and aggregates the metrics of tables and servers, for both hsh and the monitor."""
