"""Replays a fenced log. A torn tail is dropped; any other flaw stops the replay and names the file."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator

from hypercell.catalog.records import LogPosition
from hypercell.model.errors import Code, Corrupt, HypercellError
from hypercell.storage.interface import Storage, segment_path
from hypercell.storage.log_framing import RECORD_HEADER_BYTES, SEGMENT_HEADER_BYTES, VERSION, Framing, Link, body_of
from hypercell_rangeserver.log.format import Entry, read_body


class LogDamage(Corrupt):
    def __init__(self, log: str, segment: int, what: str, sound_bytes: int) -> None:
        super().__init__(f"the commit log {segment_path(log, segment)} is damaged: {what}")
        self.segment = segment
        self.sound_bytes = sound_bytes  # of the segment, before the flaw


class LogReader:
    def __init__(
        self, storage: Storage, log: str, first_segment: int, ends: dict[int, int], synced: LogPosition = (0, 0)
    ) -> None:
        self._synced = Link(*synced)  # the log is known to have been durable up to here
        self._storage = storage
        self._log = log
        self._first_segment = first_segment
        self._ends = {segment: end for segment, end in ends.items() if segment >= first_segment}
        self._last_number: int | None = None
        self._version = VERSION  # of all its segments, once a header has been read

    async def entries(self) -> AsyncIterator[Entry]:
        """One segment is in memory at a time."""
        chain = await self._chain()
        for link in chain:
            data = await self._read(*link)
            if len(data) < link.length:
                raise self._damage(link.segment, f"it has {len(data)} of its {link.length} bytes", len(data))
            for entry in await asyncio.to_thread(self._parse, link.segment, data, link is chain[-1]):
                yield entry
        segment, length = chain[-1] if chain else (0, 0)
        if self._synced.segment >= self._first_segment and (segment, length) < self._synced:
            length = length if segment == self._synced.segment else 0
            raise self._shortfall(length)

    async def _chain(self) -> list[Link]:
        """Return the valid segments, oldest first, each with its valid length."""
        chain: list[Link] = []
        link = await self._last_link()
        while link and link.segment >= self._first_segment:
            chain.append(link)
            link = await self._previous(link.segment)
            if link is None:
                raise self._damage(chain[-1].segment, "its header is bad")
        return chain[::-1]

    async def _last_link(self) -> Link | None:
        for segment, end in sorted(self._ends.items(), reverse=True):
            if await self._previous(segment):
                return Link(segment, end)
            data = await self._read(segment, end)
            if any(_was_synced(Framing(self._log, segment, version), data, 0) for version in range(1, VERSION + 1)):
                raise self._damage(segment, "its header is bad")
        return None

    async def _previous(self, segment: int) -> Link | None:
        data = await self._read(segment, min(SEGMENT_HEADER_BYTES, self._ends.get(segment, SEGMENT_HEADER_BYTES)))
        if (header := Framing(self._log, segment).read_segment_header(data)) is None:
            return None
        self._version = header.version
        return header.previous

    async def _read(self, segment: int, size: int) -> bytes:
        try:
            return await self._storage.read_log(self._log, segment, 0, size)
        except HypercellError as error:
            if error.code is Code.FILE_NOT_FOUND:
                raise self._damage(segment, "it is missing") from error
            raise

    def _parse(self, segment: int, data: bytes, is_last: bool) -> list[Entry]:
        framing = Framing(self._log, segment, self._version)
        entries, at = [], framing.first_record
        while at < len(data):
            header = framing.read_record_header(data, at)
            if header is None or (body := body_of(data, at, header)) is None:
                if is_last and not _was_synced(framing, data, at):
                    if segment == self._synced.segment and at < self._synced.length:
                        raise self._shortfall(at)
                    break
                raise self._damage(segment, f"the record at byte {at} fails its checksum", at)
            if self._last_number is not None and header.number > self._last_number + 1:
                raise self._damage(segment, f"records are missing before byte {at}", at)
            if self._last_number is None or header.number > self._last_number:
                try:
                    entries += read_body(header.codec, body)
                except (ValueError, RecursionError) as error:
                    raise self._damage(segment, f"the record at byte {at} is not valid: {error}", at) from error
                self._last_number = header.number
            at += RECORD_HEADER_BYTES + header.size
        return entries

    def _shortfall(self, sound_bytes: int) -> LogDamage:
        segment, length = self._synced
        found = f"only {sound_bytes} are left" if segment in self._ends else "it is missing or empty"
        return self._damage(segment, f"{length} bytes of it were synced, and {found}", sound_bytes)

    def _damage(self, segment: int, what: str, sound_bytes: int = 0) -> LogDamage:
        return LogDamage(self._log, segment, what, sound_bytes)


def _was_synced(framing: Framing, data: bytes, flaw: int) -> bool:
    """Whether a later record says that the byte at `flaw` had been made durable."""
    return any(flaw < header.synced <= at for at, header in framing.record_headers(data, flaw))
