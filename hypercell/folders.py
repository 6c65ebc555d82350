"""Local directories that one process owns: a cluster's, and hyperspace's."""

from __future__ import annotations

import fcntl
import os
from pathlib import Path


def lock_directory(directory: Path) -> int | None:
    """Create a directory durably, and return a descriptor that holds its lock; None if another process holds it."""
    missing = [folder for folder in (directory, *directory.parents) if not folder.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    for folder in missing:
        parent = os.open(folder.parent, os.O_RDONLY)
        try:
            os.fsync(parent)
        finally:
            os.close(parent)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
