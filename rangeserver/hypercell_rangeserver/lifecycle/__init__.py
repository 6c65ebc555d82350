"""A range's life on this server: open, recover, flush, split, hand over, and pin for a snapshot."""
