"""Which processes of a cluster are alive.

Each holds a lock on DIR/run/ROLE.NAME.pid for as long as it lives, and the file has its pid in decimal.
The pid counts only while the lock is held. So a zombie is dead, a stopped process is alive, and a pid
from before a reboot, or in a copy of the directory, is never mistaken for ours.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
from dataclasses import dataclass
from pathlib import Path

_WIDTH = 20  # the file is overwritten in place, which works on a full disk too


@dataclass(frozen=True)
class PidFile:
    path: Path

    @classmethod
    def of(cls, directory: Path, role: str, name: str) -> PidFile:
        return cls(directory / "run" / f"{role}.{name}.pid")

    @property
    def name(self) -> str:
        return self.path.stem.partition(".")[2]

    def claim(self) -> int:
        """Return a locked descriptor for a new process to keep and `sign`. The last holder must be dead."""
        descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o644)
        try:
            os.pwrite(descriptor, b" " * _WIDTH, 0)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def is_held(self) -> bool:
        try:
            with self.path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def pid(self) -> int | None:
        """Return the live holder, or None if there is none or it has not signed yet."""
        text = self.path.read_bytes().strip() if self.is_held() else b""
        return int(text) if text.isdigit() else None

    def signal(self, number: int) -> bool:
        """Return whether there was a process to send it to."""
        if pid := self.pid():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return bool(pid)


def sign(descriptor: int) -> None:
    os.pwrite(descriptor, b"%*d\n" % (_WIDTH - 1, os.getpid()), 0)


def living(directory: Path, role: str = "*") -> list[PidFile]:
    files = map(PidFile, sorted((directory / "run").glob(f"{role}.*.pid")))
    return [file for file in files if file.is_held()]
