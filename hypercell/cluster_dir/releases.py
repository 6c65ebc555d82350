"""Which release each process of a directory runs, so that `status` need not ask one that may be frozen.

DIR/run/release has the supervisor's, and DIR/run/NAME.release that of each service. Release 0.1.0 writes neither.
"""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from hypercell.cluster_dir.state import SUPERVISOR
from hypercell.model.release import FIRST_RELEASE


def note_release(directory: Path, name: str, release: str) -> None:
    if release_of(directory, name) != release:  # so a restart on a full disk loses nothing
        _path(directory, name).write_text(release)


def note_printed_release(directory: Path, name: str, printed: bytes) -> None:
    """For a service that has just started. It may be newer than its supervisor, so it prints its own release."""
    if found := re.search(rb"^release ([!-~]+)$", printed, re.MULTILINE):
        with contextlib.suppress(OSError):
            note_release(directory, name, found[1].decode())


def release_of(directory: Path, name: str) -> str | None:
    with contextlib.suppress(OSError):
        return _path(directory, name).read_text() or None
    is_first = (directory / "run" / "cluster.json").exists() and not _path(directory, SUPERVISOR).exists()
    return FIRST_RELEASE if is_first else None


def _path(directory: Path, name: str) -> Path:
    return directory / "run" / ("release" if name == SUPERVISOR else f"{name}.release")
