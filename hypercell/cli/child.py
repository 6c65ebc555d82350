"""One run of one service under the supervisor."""

from __future__ import annotations

import asyncio
import os
import secrets
import signal
from functools import partial
from subprocess import DEVNULL, PIPE

from hypercell.cli.pidfile import PidFile, sign
from hypercell.cli.plan import Plan
from hypercell.cli.state import Process
from hypercell.limits import KIB
from hypercell.roles import DISMISSED_STATUS

MAX_LAST_WORDS_BYTES = 4 * KIB


class Child:
    _running: asyncio.subprocess.Process

    def __init__(self, plan: Plan, process: Process) -> None:
        self._plan = plan
        self._process = process
        self._log = plan.log_of(process.name)
        self._log_start = 0
        # New for each run, so that an eviction which comes late cannot hit a successor.
        self.origin = f"{plan.origin}{process.name}/{secrets.token_hex(8)}"

    async def spawn(self) -> None:
        lock = PidFile.of(self._plan.directory, self._process.role, self._process.name).claim()
        try:
            with self._log.open("ab") as log:
                self._log_start = log.tell()
                self._running = await asyncio.create_subprocess_exec(
                    *self._plan.command(self._process, self.origin),
                    stdin=DEVNULL,
                    stdout=PIPE,
                    stderr=log,
                    pass_fds=[lock],
                    start_new_session=True,  # a terminal's Ctrl-C goes to the supervisor, which stops them in order
                    preexec_fn=partial(sign, lock),  # by the child, in case the supervisor is killed just now
                )
        finally:
            os.close(lock)

    async def wait(self, started: asyncio.Event) -> str:
        """Set `started` once the service says so. When it has ended, return how."""
        assert self._running.stdout
        while await self._running.stdout.read(KIB):
            started.set()
        status = await self._running.wait()
        if self.was_dismissed:
            return "was ended by STOP"
        return f"exited with status {status}" if status >= 0 else f"got signal {-status} ({signal.strsignal(-status)})"

    @property
    def was_dismissed(self) -> bool:
        return self._running.returncode == DISMISSED_STATUS

    def last_words(self) -> str:
        """Return the error with which it ended, or failing that the last line that it logged."""
        with self._log.open("rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - MAX_LAST_WORDS_BYTES))
            text = "\n" + log.read().decode(errors="replace").strip()
        _, found, message = text.rpartition(f"\n{self._process.role}: ")
        return message if found else f"{text.splitlines()[-1] or 'it gave no reason'} (see {self._log})"
