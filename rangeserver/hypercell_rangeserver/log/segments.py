"""The tail of a commit log: frames records, chains segments, and knows which of them are still needed."""

from __future__ import annotations

from asyncio import Future
from dataclasses import dataclass

from hypercell.model.limits import MIB
from hypercell.storage.interface import Storage
from hypercell.storage.log_framing import Framing, Link
from hypercell_rangeserver.log.format import Body

MAX_UNSYNCED_BYTES = 4 * MIB  # they are kept for resending; past this, an append forces a sync
LEAST_RETIRED_BYTES = MIB  # an open segment that is no longer needed is closed only from this size


@dataclass(slots=True)
class _Segment:
    framing: Framing
    size: int = 0
    last_revision: int = 0


class Segments:
    """One append at a time: `send`, then `confirm` or `leave`."""

    def __init__(self, storage: Storage, log: str, segment_size: int) -> None:
        self.size = 0  # of the segments that are kept
        self._storage = storage
        self._log = log
        self._segment_size = segment_size
        self._kept: dict[int, _Segment] = {}  # oldest first
        self._segment = 0
        self._open: _Segment | None = None
        self.synced_end = Link(0, 0)  # the end of the last append that was synced
        self._durable_records = 0
        self._unsynced: list[Body] = []
        self._unsynced_bytes = 0
        # Dates the oldest write since the last call of `end`: the last revision of its append, or 0 if there is none.
        self.first_revision = 0
        self.last_revision = 0
        self._sent: tuple[Body, bool] | None = None

    @property
    def oldest_last_revision(self) -> int:
        """Once all up to this revision is flushed, the log can shrink."""
        return next((segment.last_revision for segment in self._kept.values()), 0)

    @property
    def lengths(self) -> dict[int, int]:
        """The lengths of the kept segments. The last includes any append in progress."""
        return {number: segment.size for number, segment in self._kept.items()}

    def send(self, body: Body, last_revision: int, sync: bool) -> Future[None]:
        sync |= self._unsynced_bytes + len(body.data) > MAX_UNSYNCED_BYTES
        if self._open and self._open.size < self._segment_size:
            parts, first, bodies = [], len(self._unsynced), [body]
        else:
            self._segment += 1
            self._open = self._kept[self._segment] = _Segment(Framing(self._log, self._segment))
            parts, first, bodies = [self._open.framing.segment_header(self.synced_end)], 0, [*self._unsynced, body]
            sync |= bool(self._unsynced)  # or each new segment would repeat all the unsynced records
        synced = self.synced_end.length if self.synced_end.segment == self._segment else 0
        for number, each in enumerate(bodies, self._durable_records + first + 1):
            parts += [self._open.framing.record_header(number, synced, *each), each.data]
        data, offset = b"".join(parts), self._open.size
        self._open.size += len(data)
        self.size += len(data)
        self._open.last_revision = self.last_revision = max(self.last_revision, last_revision)
        self.first_revision = self.first_revision or last_revision
        self._sent = body, sync
        return self._storage.append_log(self._log, self._segment, offset, data, sync)

    def confirm(self) -> None:
        assert self._sent
        assert self._open
        (body, synced), self._sent = self._sent, None
        self._unsynced.append(body)
        self._unsynced_bytes += len(body.data)
        if synced:
            self.synced_end = Link(self._segment, self._open.size)
            self._durable_records += len(self._unsynced)
            self._unsynced, self._unsynced_bytes = [], 0

    def leave(self) -> None:
        """After a failed append, abandon the segment at its last sync; the next `send` starts another."""
        assert self._open
        valid = self.synced_end.length if self.synced_end.segment == self._segment else 0
        self.size -= self._open.size - valid
        self._open.size = valid
        if not valid:
            del self._kept[self._segment]
        self._open = self._sent = None

    def end(self, synced: int) -> None:
        """Close the open segment, so that `release` can drop it even if it is small. No append may be in flight.

        The log is synced up to the revision `synced`. Later writes may not be, and `send` copies unsynced writes into
        the next segment. So if there are any, `first_revision` stays set, and that segment is closed in its turn.
        """
        assert not self._sent
        self._open, self.first_revision = None, self.last_revision if self.last_revision > synced else 0

    def release(self, oldest_unflushed: int) -> int:
        """Drop the segments that hold only earlier revisions, and return the first that is still needed."""
        for number, segment in list(self._kept.items()):
            if segment.last_revision >= oldest_unflushed:
                return number
            if segment is self._open:
                if self._sent or segment.size < min(LEAST_RETIRED_BYTES, self._segment_size):
                    return number
                self._open = None
            self.size -= self._kept.pop(number).size
        return self._segment + 1
