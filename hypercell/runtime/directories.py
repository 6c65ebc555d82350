"""Local directories that one process owns: a cluster's, and hyperspace's."""

from __future__ import annotations

import fcntl
import os
import re
from pathlib import Path

from hypercell.model.errors import Code, HypercellError

PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700


def refuse_mistyped_url(name: str) -> None:
    """`s3:/bucket` would make a local folder named `s3:`, and its owner would believe that the data is elsewhere."""
    if found := re.match(r"(?!file:)([a-z][a-z0-9]+):/(?!/)(.*)", name, re.IGNORECASE):
        cause = f"'{name}' lacks a slash; write '{found[1]}://{found[2]}', or './{name}' for a folder of that name"
        raise HypercellError(Code.INVALID_ARGUMENT, cause)


def sync_folder(folder: Path) -> None:
    """Make the folder's entries durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def lock_directory(directory: Path) -> int | None:
    """Create a private directory durably, and return a descriptor that holds its lock; None if another has it."""
    missing = [folder for folder in (directory, *directory.parents) if not folder.exists()]
    directory.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    for folder in missing:
        sync_folder(folder.parent)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def is_locked(directory: Path) -> bool:
    try:
        descriptor = os.open(directory, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
