"""The cell cache's short cuts to a leaf put each cell where a sort puts it."""

import random

import pytest

from hypercell.kernels.packing import unpack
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
