"""One run of one service under the supervisor."""

from __future__ import annotations

import asyncio
import contextlib
import os
import secrets
import signal
from functools import partial
from subprocess import DEVNULL, PIPE

from hypercell.cluster_dir.pidfile import PidFile, sign
from hypercell.cluster_dir.process_tag import open_tag
from hypercell.cluster_dir.releases import note_printed_release
from hypercell.cluster_dir.state import Process
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import KIB
from hypercell.service.roles import DISMISSED_STATUS
from hypercell.supervisor.down import GRACE_SECONDS
from hypercell.supervisor.plan import Plan

LOG_TAIL_BYTES = 4 * KIB


class Child:
    _running: asyncio.subprocess.Process

    def __init__(self, plan: Plan, process: Process, *, take_over: bool = False) -> None:
        self.process = process
        self.started = asyncio.Event()
        self.ended = asyncio.Event()
        self.is_replaced = False  # if so, it is not restarted when it exits
        self._plan = plan
        self._flags = ["--take-over"] if take_over else []
        self._pid_file = PidFile.of(plan.directory, process.role, process.name)
        self._log = plan.log_of(process.name)
        self._log_start = 0
        # Unique to each run, so that a late eviction cannot hit a successor.
        self.origin = f"{plan.origin}{process.name}/{secrets.token_hex(8)}"

    async def spawn(self) -> None:
        with contextlib.ExitStack() as opened:
            locks = []
            for each in (self.process, *self._plan.embedded_in(self.process)):
                opened.callback(os.close, lock := PidFile.of(self._plan.directory, each.role, each.name).claim())
                locks.append(lock)
            opened.callback(os.close, tag := open_tag(self._plan.directory, self.process.role, self.process.name))
            self._log.parent.mkdir(exist_ok=True)
            log = opened.enter_context(self._log.open("ab"))
            self._log_start = log.tell()
            self._running = await asyncio.create_subprocess_exec(
                *self._plan.command(self.process, self.origin),
                *self._flags,
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=log,
                pass_fds=[*locks, tag],
                start_new_session=True,  # a terminal's Ctrl-C goes to the supervisor, which stops them in order
                preexec_fn=partial(sign, *locks),  # by the child, in case the supervisor is killed just now
            )

    async def wait(self) -> str:
        """Set `started` when the service prints its first line. When it exits, return a description of how."""
        assert self._running.stdout
        while printed := await self._running.stdout.read(KIB):
            for each in (self.process, *self._plan.embedded_in(self.process)):
                note_printed_release(self._plan.directory, each.name, printed)
            self.started.set()
        status = await self._running.wait()
        self.ended.set()
        if self.was_dismissed:
            return "was ended by STOP" if not self.is_replaced else "has retired"
        return f"exited with status {status}" if status >= 0 else f"got signal {-status} ({signal.strsignal(-status)})"

    async def require_start(self) -> None:
        events = [asyncio.create_task(event.wait()) for event in (self.started, self.ended)]
        try:
            await asyncio.wait(events, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for event in events:
                event.cancel()
        if self.ended.is_set():
            raise HypercellError(Code.EXTERNAL, f"{self.process.name} did not start: {self.last_error()}")

    async def stop(self) -> None:
        """Stop the process so that it can be replaced."""
        self.is_replaced = True
        with contextlib.suppress(ProcessLookupError):
            self._running.terminate()
            self._running.send_signal(signal.SIGCONT)
            try:
                await asyncio.wait_for(self.ended.wait(), GRACE_SECONDS[self.process.role])
            except TimeoutError:
                self._running.kill()
        await self.ended.wait()

    def set_aside(self) -> None:
        """Rename its pid file, so that it can run beside its replacement and `down` still finds it."""
        self.is_replaced = True
        with contextlib.suppress(FileNotFoundError):  # then only its tag identifies it
            self._pid_file.path.rename(self._aside.path)

    def put_back(self) -> None:
        self.is_replaced = False
        with contextlib.suppress(FileNotFoundError):
            self._aside.path.rename(self._pid_file.path)

    def forget(self) -> None:
        """Remove its renamed pid file, if it was set aside."""
        self._aside.path.unlink(missing_ok=True)

    @property
    def _aside(self) -> PidFile:
        return PidFile.of(self._plan.directory, self.process.role, f"{self.process.name}-retiring-{self._running.pid}")

    @property
    def was_dismissed(self) -> bool:
        return self._running.returncode == DISMISSED_STATUS

    def last_error(self) -> str:
        """Return the error with which it ended, or failing that the last line that it logged."""
        if not self._log.exists():
            return f"its log, {self._log}, has been removed"
        with self._log.open("rb") as log:
            end = log.seek(0, os.SEEK_END)
            log.seek(max(self._log_start if self._log_start <= end else 0, end - LOG_TAIL_BYTES))  # if rotated
            text = "\n" + log.read().decode(errors="replace").strip()
        _, found, message = text.rpartition(f"\n{self.process.role}: ")
        return message if found else f"{text.splitlines()[-1] or 'it gave no reason'} (see {self._log})"
