"""Range tombstones: the deletes of all the rows in an interval.

One hides every older operation of its rows, so it needs no place in the fold: it only filters the sources of a merge.
It is kept beside the cell cache that took it, and then in the index of each cell store made from that cache, until a
merge includes the group's oldest file. A merge drops what its inputs' tombstones hide. So those of a store hide none of
its own cells and all the cells of older stores, and a cursor can seek past them.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hypercell.model.range_deletes import RangeDelete
from hypercell_rangeserver.engine.kernels.masked_cursor import MaskedCursor
from hypercell_rangeserver.engine.kernels.merge import Cursor

EDGE_OVERHEAD_BYTES = 8


class RangeTombstones(NamedTuple):
    """Those of one source. It is never changed, so reads and other threads can share it.

    From `edges[i - 1]` up to `edges[i]`, revisions below `revisions[i]` are hidden. The first and the last are 0.
    """

    edges: list[bytes]
    revisions: array[int]
    size: int  # in bytes, at most

    @classmethod
    def of_store(cls, edges: list[bytes], first_revision: int) -> RangeTombstones:
        """`edges` are the start and the stop of each interval, in order."""
        return cls(edges, array("q", [0, first_revision] * (len(edges) // 2) + [0]), size_of(edges))

    def adding(self, delete: RangeDelete) -> RangeTombstones:
        """Return these with a newer one, which replaces what it covers of the others."""
        start, stop, revision = delete
        low, high = bisect_left(self.edges, start), bisect_right(self.edges, stop)
        revisions = self.revisions[: low + 1] + array("q", [revision]) + self.revisions[high:]
        edges = [*self.edges[:low], start, stop, *self.edges[high:]]
        return RangeTombstones(edges, revisions, self.size + size_of([start, stop]))

    def intervals(self) -> Iterator[tuple[bytes, bytes]]:
        return ((self.edges[at - 1], self.edges[at]) for at, revision in enumerate(self.revisions) if revision)


NO_TOMBSTONES = RangeTombstones([], array("q", [0]), 0)


class Mask(NamedTuple):
    """The tombstones that may hide cells of one source, and that source's last revision."""

    layers: tuple[RangeTombstones, ...]
    newest: int

    def over(self, cursor: Cursor, last_row: bytes) -> Cursor:
        return MaskedCursor(cursor, self.layers, self.newest, last_row) if self.layers else cursor

    def end_of_hidden(self, row: bytes) -> bytes:
        """Return the end of a tombstone that hides all that the source has of `row`; `row` if there is none."""
        places = ((layer, bisect_right(layer.edges, row)) for layer in self.layers)
        return max((layer.edges[at] for layer, at in places if layer.revisions[at] > self.newest), default=row)

    def start_of_hidden(self, top: bytes) -> bytes:
        """Return the start of a tombstone that hides all that the source has just before `top`; else `top`."""
        places = ((layer, bisect_left(layer.edges, top)) for layer in self.layers)
        return min((layer.edges[at - 1] for layer, at in places if layer.revisions[at] > self.newest), default=top)


def masks_of(sources: Sequence[tuple[RangeTombstones | None, int]]) -> list[Mask]:
    """Given the tombstones and the last revision of each source, oldest first, return the mask of each."""
    masks: list[Mask] = []
    layers: tuple[RangeTombstones, ...] = ()
    for tombstones, last_revision in reversed(sources):
        layers += (tombstones,) if tombstones else ()
        masks.append(Mask(layers, last_revision))
    return masks[::-1]


def united(layers: Iterable[RangeTombstones], start: bytes, stop: bytes) -> list[bytes]:
    """Return the edges of the fewest intervals that cover the same rows, of those from `start` up to `stop`."""
    edges: list[bytes] = []
    for low, high in sorted(interval for layer in layers for interval in layer.intervals()):
        low, high = max(low, start), min(high, stop)
        if low >= high:
            continue
        if edges and low <= edges[-1]:
            edges[-1] = max(edges[-1], high)
        else:
            edges += low, high
    return edges


def size_of(edges: Sequence[bytes]) -> int:
    return sum(map(len, edges)) + EDGE_OVERHEAD_BYTES * len(edges)


def dead_steps_of(cursors: Iterable[Cursor]) -> int:
    return sum(cursor.dead_steps for cursor in cursors if isinstance(cursor, MaskedCursor))
