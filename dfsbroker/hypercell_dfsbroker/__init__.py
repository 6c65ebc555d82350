"""The only code that touches storage: append, sync, fence, ranged read, list and delete."""
