"""What a read costs, in blocks and in keys visited, does not grow with its partition or with what was deleted."""

import pytest

from hypercell.model.units import SECOND
from hypercell.typed.kernels.write_template import WriteTemplate
from hypercell.typed.requests import Action, Assignment, Change, Element, Marker, Query, Read, Selector, Write
from tests.typed.cluster import PAIRS, int32
from tests.typed.histories import mutation_of, row_key, split_rows, table_of
from tests.typed.kernel_table import KernelTable

KEY = (int32(0),)
ROWS = 50_000  # in about 700 blocks


def partition_of(count, definition=PAIRS):
    rows = KernelTable(table_of(definition, gc_grace_seconds=10))
    template = WriteTemplate(rows.layout, Write(Change.INSERT, KEY, (Marker(0),)))
    rows.apply(b"".join(template.bind([int32(c)], timestamp=1) for c in range(count)))
    return rows


def delete_between(rows, first, last):
    bounds = rows.layout.clustering.before([int32(first)]), rows.layout.clustering.after([int32(last)])
    rows.apply(mutation_of(rows.layout.table, Write(Change.DELETE_SLICES, KEY, slices=(bounds,), timestamp=2)))


async def cost_of(rows, query, limit=50):
    """Return the first output of each result, the blocks that were read, and the keys that were visited."""
    blocks, steps = sum(store.blocks_read for store in rows.stores), rows.steps
    page = await rows.read(Read(query, (row_key(*KEY),), limit=limit))
    found = [int.from_bytes(row[0]) for row in split_rows(page.rows, page.count)]
    return found, sum(store.blocks_read for store in rows.stores) - blocks, rows.steps - steps


@pytest.mark.parametrize("reverse", [False, True], ids=["first", "last"])
@pytest.mark.parametrize("state", ["cached", "flushed"])
async def test_fifty_rows_of_a_large_partition_cost_what_they_do_in_a_small_one(state, reverse):
    query, small, large = Query((Selector(2),), reversed=reverse), partition_of(100), partition_of(ROWS)
    for rows in (small, large) if state == "flushed" else ():
        rows.flush()
    _, usual_blocks, usual_steps = await cost_of(small, query)

    async def expect(live):
        found, blocks, steps = await cost_of(large, query)
        assert found == (live[::-1] if reverse else live)[:50]
        assert steps <= 2 * usual_steps
        assert blocks <= usual_blocks + 4  # the deletion's own, and those at its two ends

    await expect([*range(ROWS)])
    delete_between(large, 25, ROWS - 26)
    left = [*range(25), *range(ROWS - 25, ROWS)]
    await expect(left)
    if state == "flushed":
        large.flush()
        await expect(left)
    large.now += 100 * SECOND  # after which the tombstone hides only what is already there
    await expect(left)


async def test_a_row_is_found_among_many_range_deletions_by_seeking():
    rows = partition_of(6000)
    for first in range(0, 6000, 3):
        delete_between(rows, first, first + 1)
    for _ in ("cached", "flushed"):
        found, blocks, steps = await cost_of(rows, Query((Selector(2),), reversed=True), limit=2)
        assert (found, blocks <= 4, steps < 30) == ([5999, 5996], True, True)
        rows.flush()


async def test_one_element_of_a_large_map_is_found_by_seeking():
    rows = KernelTable(table_of("(k int PRIMARY KEY, m map<int, int>)"))
    entries = int32(ROWS) + b"".join((int32(4) + int32(key)) * 2 for key in range(ROWS))
    rows.apply(mutation_of(rows.layout.table, Write(Change.UPDATE, KEY, (), (Assignment(2, Action.ADD, entries),))))
    rows.flush()
    found, blocks, steps = await cost_of(rows, Query((Selector(2, Element(int32(31_000))),)))
    assert (found, blocks <= 3, steps < 40) == ([31_000], True, True)
