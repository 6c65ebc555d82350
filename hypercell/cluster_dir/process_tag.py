"""Finds a cluster's processes on Linux even if their pid files, or the whole directory, have been removed.

Each holds a *tag* open: an empty temporary file that is already deleted, so no one can remove or move it. /proc still
shows its name, which gives the directory's path, a role and a name.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

_PROC = Path("/proc")


@dataclass(frozen=True)
class Tag:
    """It has the same methods as a `PidFile`."""

    role: str
    name: str
    holder: int
    descriptor: Path  # in /proc
    target: str  # the target of that symlink

    def is_held(self) -> bool:
        return _target_of(self.descriptor) == self.target

    def pid(self) -> int | None:
        return self.holder if self.is_held() else None

    def signal(self, number: int) -> bool:
        if held := self.is_held():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.holder, number)
        return held


def open_tag(directory: Path, role: str, name: str) -> int:
    """Return a descriptor for a process to keep. `memfd_create` would do, but conda's Python lacks it."""
    try:
        descriptor, path = tempfile.mkstemp(prefix=f"{_prefix(directory)}{role}.{name}.")
    except OSError:  # a full disk must not keep a process from starting
        return os.open(os.devnull, os.O_RDONLY)
    os.unlink(path)
    return descriptor


def find_tags(directory: Path) -> list[Tag]:
    """Return the tags of the processes that this user may inspect."""
    pattern, tags = re.compile(rf".*/{_prefix(directory)}([a-z]+)\.([a-z0-9]+)\.\w+ \(deleted\)"), []
    for process in _PROC.glob("[0-9]*"):
        if "python" in _target_of(process / "exe"):  # other programs may have a million files open
            for descriptor in _descriptors_of(process.name):
                if found := pattern.fullmatch(_target_of(descriptor)):
                    tags.append(Tag(found[1], found[2], int(process.name), descriptor, found[0]))
    return tags


def lacks_file(pid: int, file: os.stat_result) -> bool:
    """Whether the process certainly does not have this file open. A kernel thread has no open files."""
    for descriptor in _descriptors_of(str(pid)):
        with contextlib.suppress(OSError):
            if os.path.samestat(descriptor.stat(), file):
                return False
    return os.access(_PROC / str(pid) / "fd", os.R_OK)


def _prefix(directory: Path) -> str:
    """In another mount namespace, such as a container's, the same path is another directory."""
    place = f"{_target_of(_PROC / 'self/ns/mnt')}:".encode() + bytes(directory.resolve())
    return f"hypercell-tag-{hashlib.sha256(place).hexdigest()[:32]}."


def _descriptors_of(pid: str) -> list[Path]:
    try:
        return [*(_PROC / pid / "fd").iterdir()]
    except OSError:  # it has ended, or is another user's
        return []


def _target_of(link: Path) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""
