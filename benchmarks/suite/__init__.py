"""`make bench`: Hypercell, HBase and the machine's limits, measured in turn. See docs/performance.md."""
