"""What the clients saw, and whether a correct cluster could have shown it.

A write adds three things to each of its rows, in three access groups: a cell in `a` and one in `b`
that bear its id, and 1 to the counter `n`. Nothing is ever removed. So any reading of a row names
the writes that it has seen, and a write that was applied twice shows as a second version, or in the counter.
"""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

HALVES = (b"a", b"b")
COUNTER = b"n"


class Write(NamedTuple):
    id: bytes
    rows: tuple[bytes, ...]
    began: float
    acknowledged: float | None  # None if it failed; it may then take effect at any later time, row by row


class Read(NamedTuple):
    """A successful reading of the rows from `first` to `last`."""

    first: bytes
    last: bytes
    began: float
    ended: float
    cells: list[tuple[bytes, bytes, bytes, bytes]]  # row, family, qualifier, value


class Violation(NamedTuple):
    kind: str
    detail: str


def cells_of(id, row):
    return [*((row, half, id, _value(row, half, id)) for half in HALVES), (row, COUNTER, b"", b"+1")]


def _value(row, family, id):
    return b"/".join([row, family, id]) * 4


def check(writes, reads):
    """Return the violations in a history. All times are from one clock."""
    by_row = defaultdict(dict)
    for write in writes:
        for row in write.rows:
            by_row[row][write.id] = write
    violations = []
    first_seen = defaultdict(dict)  # by row and id: when the first read that had it ended
    for read in sorted(reads, key=lambda read: read.ended):
        found = [*_check_order(read), *_check_origins(read, by_row)]
        rows = _rows_of(read)
        for row, families in rows.items():
            found += _check_whole(row, families)
        for row in by_row:
            if read.first <= row <= read.last:
                ids = {id for half in HALVES for id in rows.get(row, {}).get(half, ())}
                found += _check_fresh(read, row, ids, by_row[row], first_seen[row])
                first_seen[row] = dict.fromkeys(ids, read.ended) | first_seen[row]
        where = f"in the read of {read.first} to {read.last} from {read.began:.3f} to {read.ended:.3f}"
        violations += [Violation(kind, f"{detail}, {where}") for kind, detail in found]
    return violations


def _rows_of(read):
    rows = defaultdict(lambda: defaultdict(dict))
    for row, family, qualifier, value in read.cells:
        rows[row][family][qualifier] = value
    return rows


def _check_order(read):
    for before, after in pairwise(cell[:3] for cell in read.cells):
        if before == after:
            yield "repeated", f"{after} is there twice"
        elif before > after:
            yield "disordered", f"{after} follows {before}"


def _check_origins(read, by_row):
    for row, family, id, value in read.cells:
        write = by_row.get(row, {}).get(id)
        if not read.first <= row <= read.last:
            yield "invented", f"{row} was not asked for"
        elif (family, id) == (COUNTER, b""):
            continue
        elif write is None or write.began > read.ended:
            yield "invented", f"no one had written {id} to {row}"
        elif family not in HALVES or value != _value(row, family, id):
            yield "invented", f"{(row, family, id)} has the value {value}"


def _check_whole(row, families):
    one, other = (families[half].keys() for half in HALVES)
    count = families[COUNTER].get(b"", b"0")
    if one != other:
        yield "torn", f"{row} has {sorted(one ^ other)} in one access group only"
    elif count != b"%d" % len(one):
        yield "miscounted", f"{row} has {len(one)} writes, and its counter is {count}"


def _check_fresh(read, row, ids, writes, first_seen):
    for id in sorted(writes.keys() - ids):
        acknowledged = writes[id].acknowledged
        if acknowledged is not None and acknowledged < read.began:
            yield "missing", f"{row} lacks {id}, which was acknowledged at {acknowledged:.3f}"
        elif first_seen.get(id, read.began) < read.began:
            yield "vanished", f"{row} lacks {id}, which a read had shown by {first_seen[id]:.3f}"
