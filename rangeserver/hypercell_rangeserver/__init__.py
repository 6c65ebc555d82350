"""Serves ranges: commit log, cell cache, cell stores, compaction and scans."""
