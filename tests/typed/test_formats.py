"""What this release stores of a typed table stays readable: mutations in the batch log, cells in the log, and stores.

The golden files are never rewritten. `python -m tests.typed.test_formats` made them.
"""

from pathlib import Path

import pytest

from hypercell.model.errors import Code
from hypercell.typed.requests import Action, Aspect, Assignment, Change, Element, Field, Query, Read, Selector, Write
from hypercell_rangeserver.engine.store.format import MAGIC
from tests.support.storage import fails_with
from tests.typed.cluster import int32
from tests.typed.histories import mutation_of, read_all, table_of
from tests.typed.kernel_table import START_SECOND, KernelTable, Store
from tests.typed.model import Model

GOLDEN = Path(__file__).parent / "golden"
TABLE = table_of("""(k int, j text, c int, d decimal, s int STATIC, sl list<int> STATIC, a int, b text,
    m map<decimal, int>, p point, PRIMARY KEY ((k, j), c, d)) WITH CLUSTERING ORDER BY (c DESC, d ASC)""")
ID = {column.name: column.id for column in TABLE.columns}
ONE, ONE_POINT_FIFTY = int32(0) + b"\x01", int32(2) + b"\x00\x96"  # the second has a shorter spelling


def _writes():
    first, second, codec = (int32(1), b"one"), (int32(2), b"\0two"), Model(TABLE, 0).codec

    def put(partition, c, timestamp, *assignments, ttl=None):
        assignments = tuple(Assignment(ID[name], *rest) for name, *rest in assignments)
        key = int32(c), ONE_POINT_FIFTY if c % 2 else ONE
        return Write(Change.INSERT, partition, key, assignments, timestamp=timestamp, ttl=ttl)

    two_elements = int32(2) + int32(4) + int32(5) + int32(4) + int32(6)
    return [
        *(put(first, c, 10, ("a", Action.SET, int32(c)), ("b", Action.SET, b"text" * c)) for c in range(8)),
        put(first, 0, 11, ("a", Action.SET, None), ("s", Action.SET, int32(9)), ("sl", Action.SET, two_elements)),
        put(first, 1, 12, ("sl", Action.PREPEND, two_elements), ("p", Action.SET, b"y", Field(1)), ttl=500),
        put(first, 2, 13, ("m", Action.SET, int32(3), Element(ONE_POINT_FIFTY)), ("m", Action.SET, None, Element(ONE))),
        Write(Change.DELETE_ROW, first, (int32(7), ONE_POINT_FIFTY), timestamp=14),
        Write(Change.DELETE_SLICES, first, slices=((codec.before([int32(5)]), codec.after([int32(4)])),), timestamp=15),
        Write(Change.DELETE_PARTITION, second, timestamp=16),
        put(second, 0, 17, ("b", Action.SET, b"")),
    ]


def _late_writes():
    """The stored tombstones must still hide these."""
    return [
        Write(Change.INSERT, write.partition, write.clustering, timestamp=9) for write in _writes() if write.clustering
    ]


def _mutations():
    return b"".join(mutation_of(TABLE, write) for write in _writes())


def _golden_files():
    rows = KernelTable(TABLE, block_size=300, piece_size=100)
    cells = rows.resolved(_mutations())[1]
    rows.apply(_mutations())
    rows.flush()
    return {"v1.mutations": _mutations(), "v1.cells": cells, "v1.arrow": rows.stores[0].data}


@pytest.mark.parametrize("name", ["v1.mutations", "v1.cells", "v1.arrow"])
async def test_golden_files_read_as_what_was_written(name):
    data, rows, model = (GOLDEN / name).read_bytes(), KernelTable(TABLE), Model(TABLE, START_SECOND)
    if name == "v1.mutations":
        rows.apply(data)
    elif name == "v1.cells":
        rows.cache.insert(data)
    else:
        rows.stores.append(Store(data, data.rindex(MAGIC)))
    rows.now += 10**6
    rows.apply(b"".join(mutation_of(TABLE, write) for write in _late_writes()))
    for write in [*_writes(), *_late_writes()]:
        model.write([write])
    times = [
        Selector(ID[name], aspect=aspect) for name in ("a", "p", "sl") for aspect in (Aspect.WRITETIME, Aspect.TTL)
    ]
    read = Read(Query((*map(Selector, ID.values()), *times)))
    expected = model.read(read)
    assert len(expected) == 6
    assert await read_all(rows, read) == expected


@pytest.mark.parametrize("name", ["v1.mutations", "v1.cells"])
def test_the_same_bytes_are_still_written(name):
    assert _golden_files()[name] == (GOLDEN / name).read_bytes()


def test_a_mutation_of_a_later_release_is_refused_by_name():
    data = (GOLDEN / "v1.mutations").read_bytes()
    with fails_with(Code.SERIALIZATION_VERSION_MISMATCH, "upgrade Hypercell"):
        KernelTable(TABLE).apply(bytes([data[0] + 1]) + data[1:])


if __name__ == "__main__":
    for name, data in _golden_files().items():
        with (GOLDEN / name).open("xb") as file:
            file.write(data)
