"""Cell stores: the sorted, immutable files of an access group."""
