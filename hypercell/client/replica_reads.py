"""Reads that a replica may answer. They go to the owner, and to the replicas only while that is silent.

A range becomes suspect when such a read is refused, or is slow. One task then probes its owner with a small call, and
looks the range up again, until some call is answered. So a long read, a split or a move brings no old answer, only the
first reads wait to find out that a server is frozen, and reads go back to an owner as soon as there is one.
"""

from __future__ import annotations

import asyncio
import time
import weakref
from contextlib import suppress
from typing import Any, overload

from hypercell.client.locator import Location, Locator
from hypercell.client.silences import SILENT_SECONDS, Silences
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.replicas import StaleRead, ranked_servers
from hypercell.runtime.backoff import Backoff
from hypercell.runtime.tasks import dismiss
from hypercell_idl import rangeserver, typed_rows
from hypercell_idl.changes import ReadFeedBounds
from hypercell_idl.rangeserver import ScanPage
from hypercell_idl.replicas import ReadReplicaRows, ScanReplica
from hypercell_idl.typed_rows import ReadRows

SLOW_SECONDS = 0.1  # a read that takes longer makes its range suspect

_STORAGE_FAULTS = (Code.BAD_FORMAT, Code.STORAGE_FAILED)  # at a replica, these may only mean that a file was replaced


class ReplicaReads:
    """For a locator whose table has replicas."""

    def __init__(self, locator: Locator, silences: Silences) -> None:
        self._locator = locator
        self._cluster = locator.cluster
        self._silences = silences

    @staticmethod
    def of(locator: Locator) -> ReplicaReads | None:
        return ReplicaReads(locator, locator.silences) if locator.silences else None

    @overload
    async def read(self, place: Location, call: ScanPage, timeout: float, stale: StaleRead) -> rangeserver.Page: ...

    @overload
    async def read(self, place: Location, call: ReadRows, timeout: float, stale: StaleRead) -> typed_rows.Pages: ...

    async def read(self, place: Location, call: ScanPage | ReadRows, timeout: float, stale: StaleRead) -> Any:
        """Like `Locator.call`, it raises `Unavailable` for the caller to look the range up and try again."""
        if self.is_silent(place) and (answer := await self._ask_replicas(place, call, timeout, stale, None)):
            return answer
        reply: asyncio.Future[Any] = self._locator.call(place, call, timeout)
        try:
            pause = SLOW_SECONDS
            while not (await asyncio.wait([reply], timeout=pause))[0]:
                if (pause := self._suspect(place)) <= 0:
                    if answer := await self._ask_replicas(place, call, timeout, stale, reply):
                        return answer
                    if not reply.done() and self._present(place) != place:
                        raise Unavailable(Code.NOT_SERVING, "the range has been split or moved")
                    pause = SLOW_SECONDS
            if isinstance(reply.exception(), Unavailable):
                self._suspect(place)
            return reply.result()
        finally:
            reply.cancel()

    def is_silent(self, place: Location) -> bool:
        is_suspect = place.range in self._silences.silent_from or place.owner in self._cluster.silent_servers
        return is_suspect and self._suspect(place) <= 0

    def cancel_if_silent(self, place: Location, reply: asyncio.Future[Any]) -> None:
        """Watch over a call to the owner, with no task. The timer does not keep the reply's rows in memory."""
        loop, watched = reply.get_loop(), weakref.ref(reply)

        def check() -> None:
            if (waiting := watched()) and not waiting.done():
                if (pause := self._suspect(place)) > 0:
                    loop.call_later(pause, check)
                else:
                    waiting.cancel()

        loop.call_later(SLOW_SECONDS, check)

    def _suspect(self, place: Location) -> float:
        """Have the range probed. Return the seconds after which it counts as silent, unless it answers."""
        silences, now = self._silences, time.monotonic()
        grace = 0 if place.owner in self._cluster.silent_servers else SILENT_SECONDS
        silent_from = silences.silent_from.setdefault(place.range, now + grace)
        if place.range not in silences.probed:
            silences.probed.add(place.range)
            self._cluster.tasks.spawn(self._probe(place))
        return silent_from - now

    async def _probe(self, first: Location) -> None:
        """The first probe gives up soon, so that a location that is out of date is noticed."""
        locator, silences, silent_servers = self._locator, self._silences, self._cluster.silent_servers
        backoff, timeout, owner = Backoff(self._cluster.timeout), SILENT_SECONDS, first.owner
        try:
            with suppress(HypercellError):  # a read meets the same error, and reports it
                while first.range in silences.silent_from and (place := self._present(first)):
                    if place.owner != owner:
                        silent_servers.discard(owner)
                    owner, probe = place.owner, ReadFeedBounds(place.range, locator.view.schema.generation)
                    try:
                        await locator.call(place, probe, timeout)
                        return
                    except Unavailable as error:
                        (silent_servers.add if error.code is Code.COMM_NOT_CONNECTED else silent_servers.discard)(owner)
                        await locator.recover(error, [place], backoff)
                    timeout = backoff.attempt_timeout
        finally:
            silent_servers.discard(owner)
            silences.probed.discard(first.range)
            silences.silent_from.pop(first.range, None)

    def _present(self, place: Location) -> Location | None:
        """Return where the same range is now; None if it has been split or dropped."""
        found = self._locator.view.locate(place.end)
        return found if found.range == place.range else None

    async def _ask_replicas(
        self,
        place: Location,
        call: ScanPage | ReadRows,
        timeout: float,
        stale: StaleRead,
        of_owner: asyncio.Future[Any] | None,
    ) -> object:
        """Ask them all, and return the first answer. Return None if none has one, or once the owner has replied."""
        servers, allowed = self._cluster.servers.live, stale.allowed
        max_age = min(allowed.seconds, self._silences.seconds_since_answer(place.range) + allowed.before_silence)
        request: Any
        if isinstance(call, ScanPage):
            request = ScanReplica(call.range, call.generation, max_age, call)
        else:
            request = ReadReplicaRows(call.range, call.generation, max_age, call)
        # One more than there are replicas, since the owner may be among them. One that still replays has a replica.
        newest = {member.name: id for id, member in servers.items()}
        names = ranked_servers(place.range, newest)[: self._locator.view.schema.replica_count + 1]
        holders = [newest[name] for name in names if newest[name] not in self._cluster.silent_servers]
        asked = {servers[id].channel.call_in_any_order(request, timeout) for id in holders}
        for reply in asked:
            reply.add_done_callback(dismiss)
        while asked and not (of_owner and of_owner.done()):
            ended, _ = await asyncio.wait(asked, timeout=SLOW_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if place.range not in self._silences.silent_from:
                break
            asked -= ended
            for reply in ended:
                try:
                    age, answer = reply.result()
                except HypercellError as error:
                    if isinstance(error, Unavailable) or error.code in _STORAGE_FAULTS:
                        continue
                    raise
                stale.age = max(stale.age or 0, age)
                return answer
        return None
