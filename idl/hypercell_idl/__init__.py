"""What travels between processes: the public Thrift IDL, and the messages of the internal services."""
