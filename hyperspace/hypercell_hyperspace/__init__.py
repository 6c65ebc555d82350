"""Locks, sessions and metadata: a durable, single-node server for the ZooKeeper protocol."""
