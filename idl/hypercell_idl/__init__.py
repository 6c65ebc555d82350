"""The public Thrift IDL, and the RPC messages of the internal services."""
