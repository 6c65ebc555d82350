"""The storage engine: an LSM tree for each range. It needs storage, and knows nothing of the catalog or the network."""
