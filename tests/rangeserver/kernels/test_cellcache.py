"""The cell cache's short cuts to a leaf put each cell where a sort puts it."""

import random

import pytest

from hypercell.model.kernels.packing import unpack
from tests.fuzz import engine


@pytest.mark.parametrize("prefix", [b"", b"rows that share over sixteen bytes ", b"long " * 12])
@pytest.mark.parametrize("seed", range(3))
async def test_cells_come_out_sorted_however_they_arrive(seed, prefix):
    rng, keys = random.Random(seed), []
    while len(keys) < 8000:
        first, columns = rng.randrange(10 ** rng.randint(1, 9)), rng.choice([1, 3, 40])
        run = [(prefix + b"%d" % (first + n // columns), b"%d" % (n % columns)) for n in range(rng.randint(1, 120))]
        keys += rng.choice([run, sorted(run), sorted(run, reverse=True), rng.sample(run, len(run))])
    cache = engine.cache_of(engine.packed((row, b"a", name, b"", at) for at, (row, name) in enumerate(keys)))
    found = unpack(await engine.scanned(cache), engine.FAMILIES)
    expected = sorted((row, name, -at) for at, (row, name) in enumerate(keys))
    assert [(row, name, -timestamp) for row, _, name, _, timestamp, *_ in found] == expected


@pytest.mark.parametrize("seed", range(3))
async def test_a_batch_that_is_sorted_on_its_way_in_keeps_its_revisions_and_each_row_its_order(seed):
    rng, totals, cells = random.Random(seed), {}, []
    for _ in range(5000):
        row, amount, sets = b"%x" % rng.randrange(300), rng.randrange(100), rng.random() < 0.05
        totals[row] = amount if sets else totals.get(row, 0) + amount
        cells.append((row, b"n", b"", b"%s%d" % (b"=" if sets else b"+", amount), None))
    cache = engine.cache_of(engine.packed(cells))
    assert (cache.first_revision, cache.last_revision, cache.cells) == (1, 5000, 5000)
    found = unpack(await engine.scanned(cache), engine.FAMILIES)
    assert [(row, int(value)) for row, _, _, value, *_ in found] == sorted(totals.items())
