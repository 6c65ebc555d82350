"""The work on each cell: the cell cache, blocks, merging, and the fold of versions and deletes."""
