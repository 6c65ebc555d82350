"""Hypertable's Thrift API, as a thin layer over the native client."""
