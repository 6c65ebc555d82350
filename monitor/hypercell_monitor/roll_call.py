"""The monitor's census: each process's release, and the processes that no `--expect` names."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections import Counter
from collections.abc import Sequence

from hypercell.catalog.census import ANSWER_SECONDS, Census
from hypercell.catalog.connection import Connection
from hypercell.model.errors import HypercellError
from hypercell.rpc.address import split_address
from hypercell.rpc.handshake import ReleaseMismatch
from hypercell.service.roles import LOOPBACK, MEMBER_ROLES
from hypercell_idl.processes import ProcessInfo
from hypercell_monitor.cluster_state import Process


class RollCall:
    def __init__(self, catalog: Connection) -> None:
        self.census = Census(catalog)
        self.mismatch = ""  # if the cluster runs a release with which the monitor cannot work
        self._found: list[ProcessInfo] = []
        self._is_stale = False

    async def take(self, *, has_catalog: bool) -> None:
        self.mismatch, self._is_stale = "", True
        if has_catalog:
            with contextlib.suppress(HypercellError, TimeoutError):
                async with asyncio.timeout(ANSWER_SECONDS):
                    await self.census.read_catalog()
                try:
                    self._found, self._is_stale = await self.census.ask(), False
                except ReleaseMismatch as error:
                    self.mismatch = error.cause

    def member_releases(self) -> dict[tuple[str, str], str | None]:
        """By role and name."""
        return {(each.role, each.name): each.release for each in self._found if each.role in MEMBER_ROLES}

    def complete(self, expected: Sequence[Process]) -> list[Process]:
        """Give the expected processes their releases, and add the others that are not masters or range servers."""
        processes = list(expected)
        others = [each for each in self._found if each.role not in MEMBER_ROLES]
        namesakes = Counter((each.role, each.name) for each in others)
        for found in others:
            matches = [number for number, process in enumerate(expected) if _is_same(process, found)]
            for number in matches:
                if expected[number].state != "down":
                    processes[number] = expected[number]._replace(version=found.release)
            if not matches:
                state = "unknown" if self._is_stale else "up" if found.pid else "silent"
                name = found.name
                if namesakes[found.role, name] > 1:  # as each machine's DFS broker is; one would hide the others
                    name += f"@{found.host}:{split_address(found.address)[1]}"
                processes.append(Process(found.role, name, found.address, state, found.release))
        return processes


def _is_same(expected: Process, found: ProcessInfo) -> bool:
    """`--expect` may give a process another name than its own. Each machine has its own loopback."""
    is_in_reach = found.host == socket.gethostname() or not found.address.startswith(f"{LOOPBACK}:")
    is_at_address = expected.address == found.address and is_in_reach and not found.is_retiring
    return expected.role == found.role and (expected.name == found.name or is_at_address)
