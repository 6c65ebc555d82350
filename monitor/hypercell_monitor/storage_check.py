"""Runs the operator's command that tells whether the store has all its copies. S3 and HDFS clients cannot see that."""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
import shlex
import shutil
import signal
import time
from asyncio.subprocess import DEVNULL, PIPE, STDOUT

from hypercell.metrics.collection import ANSWER_SECONDS
from hypercell.model import key_text
from hypercell.model.errors import Code, HypercellError
from hypercell.runtime.tasks import Tasks

REST_SECONDS = 1  # between runs, however often health is asked for
TIMEOUT_SECONDS = 10
MAX_FAULTS, MAX_FAULT_BYTES = 5, 200


class StorageCheck:
    def __init__(self, command: str, tasks: Tasks) -> None:
        try:
            self._command = shlex.split(command)
        except ValueError as error:
            raise HypercellError(Code.BAD_CONFIGURATION, f"--check-storage {command!r}: {error}") from None
        if command and not (self._command and shutil.which(self._command[0])):
            raise HypercellError(Code.BAD_CONFIGURATION, f"--check-storage: there is no program for {command!r}")
        self._tasks = tasks
        self._faults = ["the storage has not been checked yet"] if command else []
        self._running: asyncio.Task[None] | None = None
        self._ended = -math.inf

    async def faults(self) -> list[str]:
        """Run the command. If it is slow, return what its last run found, and do not wait for this run again."""
        if self._command and not self._running and time.monotonic() - self._ended >= REST_SECONDS:
            self._running = self._tasks.start(self._check())
            await asyncio.wait([self._running], timeout=ANSWER_SECONDS)
        return self._faults

    async def _check(self) -> None:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                self._faults = await self._run()
        except TimeoutError:
            self._faults = [f"the check of the storage has no answer after {TIMEOUT_SECONDS} s"]
        except OSError as error:
            self._faults = [f"the check of the storage cannot be run: {error}"]
        finally:
            self._running, self._ended = None, time.monotonic()

    async def _run(self) -> list[str]:
        process = await asyncio.create_subprocess_exec(
            *self._command, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, start_new_session=True
        )
        try:
            output, _ = await process.communicate()
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            raise
        if process.returncode == 0:
            return []
        lines = [key_text.printable(line.strip(), MAX_FAULT_BYTES) for line in output.splitlines() if line.strip()]
        return lines[:MAX_FAULTS] or [f"the check of the storage ended with status {process.returncode}"]
