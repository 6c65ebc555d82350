"""Logs in a bucket, which several brokers may share.

    logs/<log>/<segment>.log           empty: the segment exists
    appends/<log>/<segment>/<offset>   the append that began there (see pieces.py); or empty: a *seal*
    fences/<log>                       empty: the log takes no new segment

    open a segment      create its name, then look for the fence
    append              create the object at the segment's length, and acknowledge
    fence               create the fence, then list the segments, and seal each at its length

The writer and the fencer each create their object before checking for the other's, so either the writer finds the
fence or the fencer finds the segment. Then both try to create the same key, and create-if-absent lets one win.

A writer abandons a segment after any failure, so it puts only one content under a key, and at most one key past what
was acknowledged. So a delayed put is at worst an unacknowledged tail, and one that lands after a trim only repeats
what the fence had already measured. Only the seal's key could take new data, and seals are never deleted.
"""

from __future__ import annotations

from functools import partial
from itertools import islice
from typing import NamedTuple

from hypercell.model.errors import Code, Fenced, HypercellError, Unavailable
from hypercell.model.limits import KIB
from hypercell_dfsbroker import paths
from hypercell_dfsbroker.lru import LruMap
from hypercell_dfsbroker.s3 import pieces
from hypercell_dfsbroker.s3.bucket import PAGE_KEYS, Bucket
from hypercell_dfsbroker.s3.pieces import Piece, PieceWriter

MAX_WRITERS = 128  # past it, the least recently used is evicted, and must reopen its segment
MAX_INDEXES = 256  # of sealed segments, kept for the replays
APPENDS_PER_FENCE_CHECK = 32  # a busy writer could win every race with a seal, so it checks this often
MAX_SEAL_ATTEMPTS = 2 * APPENDS_PER_FENCE_CHECK
USUAL_HEADER_BYTES = 16 * KIB  # a longer one takes a second request


class _Tail(NamedTuple):
    pieces: list[Piece]
    seal: int | None


class S3Logs:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._writers = LruMap[str, PieceWriter](MAX_WRITERS)  # an append takes it out, and only success puts it back
        self._indexes = LruMap[str, list[Piece]](MAX_INDEXES)

    def append(self, log: str, segment: int, offset: int, data: memoryview, sync: bool) -> None:
        writer = self._writers.take(log)
        if writer is None or (writer.segment, writer.length) != (segment, offset):
            writer = self._open_segment(log, segment, offset)
        elif not data or writer.appends % APPENDS_PER_FENCE_CHECK == 0:
            self._refuse_if_fenced(log)
        if data and not self._bucket.create(_key(log, segment, offset), writer.add(data)):
            self._refuse_if_fenced(log)
            raise HypercellError(Code.STORAGE_FAILED, f"{paths.segment_file(log, segment)} has moved on from {offset}")
        self._writers.put(log, writer)

    def fence(self, log: str) -> dict[int, int]:
        self._bucket.request("put_object", paths.fence_path(log))
        self._writers.take(log)
        return self._seal_all(log, self._segments(log))

    def read(self, log: str, segment: int, offset: int, size: int) -> bytes:
        paths.check_read(paths.segment_file(log, segment), offset, size)
        spans, start = [], 0
        for count, piece in enumerate(self._index(log, segment), 1):
            first, last = max(start, offset), min(piece.end, offset + size)
            if first < last:
                shift = pieces.header_size(count) - start
                spans.append((_key(log, segment, piece.offset), first + shift, last + shift))
            start = piece.end
        return b"".join(self._bucket.each(lambda span: self._bucket.read(*span), spans))

    def trim(self, log: str, before: int | None) -> None:
        """Delete a segment's name last, so that an interrupted trim can be repeated."""
        segments = [segment for segment in self._segments(log) if before is None or segment < before]
        self._writers.take(log, lambda writer: before is None or writer.segment in segments)
        if before is None:
            self._seal_all(log, segments)  # a bound comes only from the writer, which has left those segments
        for folder in [f"{paths.APPENDS}/{log}/"] if before is None else map(partial(_folder, log), segments):
            appends = (key for key, size in self._bucket.objects(folder) if size)
            while page := list(islice(appends, PAGE_KEYS)):
                self._bucket.delete(page)
        names = [paths.segment_file(log, segment) for segment in segments]
        self._bucket.delete(names)
        for name in names:
            self._indexes.take(name)

    def names(self) -> list[str]:
        return sorted({key.split("/")[1] for key, _ in self._bucket.objects(f"{paths.LOGS}/")})

    def _segments(self, log: str) -> list[int]:
        return [*paths.segments_among(key for key, _ in self._bucket.objects(f"{paths.log_folder(log)}/"))]

    def _refuse_if_fenced(self, log: str) -> None:
        if self._bucket.head(fence := paths.fence_path(log)):
            raise Fenced(f"the commit log was fenced by {fence}")

    def _open_segment(self, log: str, segment: int, offset: int) -> PieceWriter:
        name = paths.segment_file(log, segment)
        self._refuse_if_fenced(log)  # or a deposed writer would leave a name behind at each try
        self._bucket.request("head_object" if offset else "put_object", name)
        self._refuse_if_fenced(log)
        tail = self._tail(log, segment)
        if tail.seal is not None:
            raise Fenced(f"{name} was sealed")
        writer = PieceWriter(segment, tail.pieces)
        if writer.length != offset:
            raise HypercellError(Code.STORAGE_FAILED, f"{name} is {writer.length} bytes long, not {offset}")
        return writer

    def _seal_all(self, log: str, segments: list[int]) -> dict[int, int]:
        lengths = self._bucket.each(partial(self._seal, log), segments)
        return {segment: length for segment, length in zip(segments, lengths, strict=True) if length is not None}

    def _seal(self, log: str, segment: int) -> int | None:
        """Return the segment's final length, or None if it is being trimmed."""
        for _ in range(MAX_SEAL_ATTEMPTS):
            try:
                tail = self._tail(log, segment)
            except HypercellError as error:
                if error.code is Code.FILE_NOT_FOUND:
                    return None
                raise
            if tail.seal is not None:
                return tail.seal
            if self._bucket.create(_key(log, segment, length := pieces.length_of(tail.pieces)), b""):
                return length
        raise Unavailable(Code.BUSY, f"{paths.segment_file(log, segment)} keeps growing")

    def _index(self, log: str, segment: int) -> list[Piece]:
        name = paths.segment_file(log, segment)
        if (index := self._indexes.get(name)) is None:
            self._bucket.request("head_object", name)
            index, seal = self._tail(log, segment)
            if seal == pieces.length_of(index):
                self._indexes.put(name, index)
        return index

    def _tail(self, log: str, segment: int) -> _Tail:
        seal = None
        for key, size in self._bucket.objects(_folder(log, segment), page_keys=2):
            if size:
                return _Tail(self._read_index(key, size), seal)
            seal = _offset_in(key) if seal is None else seal
        return _Tail([], seal)

    def _read_index(self, key: str, size: int) -> list[Piece]:
        header = self._bucket.read(key, 0, min(size, USUAL_HEADER_BYTES))
        header += self._bucket.read(key, len(header), min(size, pieces.header_size(pieces.read_count(key, header))))
        return pieces.read_index(key, header)


def _folder(log: str, segment: int) -> str:
    return f"{paths.APPENDS}/{log}/{segment:08d}/"


def _key(log: str, segment: int, offset: int) -> str:
    """Keys descend with the offset, so a listing starts at the tail. The slash keeps real directories small."""
    digits = f"{2**64 - 1 - offset:016x}"
    return f"{_folder(log, segment)}{digits[:11]}/{digits[11:]}"


def _offset_in(key: str) -> int:
    return 2**64 - 1 - int("".join(key.split("/")[-2:]), 16)
