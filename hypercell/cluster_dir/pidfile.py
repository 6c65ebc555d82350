"""Which processes of a cluster are alive.

Each holds a lock on DIR/run/ROLE.NAME.pid for as long as it lives, and the file has its pid in decimal.
The pid counts only while the lock is held. So a zombie is dead, a stopped process is alive, and a pid
from before a reboot, or in a copy of the directory, is never mistaken for ours.
A process whose pid file has been removed is found by its tag (see process_tag.py).
"""

from __future__ import annotations

import contextlib
import fcntl
import os
from dataclasses import dataclass
from pathlib import Path

from hypercell.cluster_dir.process_tag import Tag, find_tags, lacks_file

_WIDTH = 20  # the file is overwritten in place, which works on a full disk too


@dataclass(frozen=True)
class PidFile:
    path: Path

    @classmethod
    def of(cls, directory: Path, role: str, name: str) -> PidFile:
        return cls(directory / "run" / f"{role}.{name}.pid")

    @property
    def role(self) -> str:
        return self.path.stem.partition(".")[0]

    @property
    def name(self) -> str:
        return self.path.stem.partition(".")[2]

    def claim(self) -> int:
        """Return a locked descriptor for a new process to keep and `sign`. The last holder must be dead."""
        self.path.parent.mkdir(exist_ok=True)
        descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o644)
        try:
            os.pwrite(descriptor, b" " * _WIDTH, 0)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def is_held(self) -> bool:
        return self._read_if_held() is not None

    def pid(self) -> int | None:
        """Return the live holder, or None if there is none or it has not signed yet."""
        text = (self._read_if_held() or b"").strip()
        return int(text) if text.isdigit() else None

    def signal(self, number: int) -> bool:
        """Return whether a process was signalled. A pid written inside a container may be an unrelated process here."""
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (pid := self.pid()) and not lacks_file(pid, self.path.stat()):
                os.kill(pid, number)
                return True
        return False

    def _read_if_held(self) -> bytes | None:
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return file.read(_WIDTH)
        return None


Living = PidFile | Tag


def sign(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.pwrite(descriptor, b"%*d\n" % (_WIDTH - 1, os.getpid()), 0)


def living(directory: Path, role: str | None = None) -> list[Living]:
    """Return the processes with a pid file, and then any others."""
    files = held_pid_files(directory)
    known = {(file.role, file.pid()) for file in files}  # a range server also holds its embedded gateways' files
    tags = (tag for tag in find_tags(directory) if tag.holder != os.getpid() and (tag.role, tag.holder) not in known)
    found: list[Living] = [*files, *tags]
    return [each for each in found if role in (None, each.role)]


def held_pid_files(directory: Path) -> list[PidFile]:
    try:
        paths = sorted((directory / "run").iterdir())  # `glob` would treat an unreadable folder as empty
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [file for file in map(PidFile, paths) if file.path.match("*.*.pid") and file.is_held()]
