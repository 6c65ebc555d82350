"""/sys/METADATA is scanned in the client. It must answer as the engine does for a table with the same cells."""

import random

from hypercell.client.count import count_rows
from hypercell.model.errors import HypercellError
from hypercell.model.scanspec import CellInterval, Column, Match, Pattern, Predicate, RowInterval, ScanSpec
from tests.support.local import LocalCluster, put, scan, schema_of

FAMILIES = ["StartRow", "Location", "Files", "Size", "Path"]


def random_spec(rng, cells):
    def pattern(text):
        match = rng.choice([None, *Match])
        return match and Pattern(match, text if match is Match.EXACT else text[:1].replace(b"\xff", b"."))

    def row():
        return rng.choice(cells).row

    def predicate():
        cell = rng.choice(cells)
        return Predicate(cell.family.decode(), None, pattern(cell.value))

    low, high = sorted([row(), row()])
    options = {
        "row_intervals": tuple(RowInterval(start=row()) for _ in range(2)),
        "columns": tuple(Column(family) for family in rng.sample(FAMILIES, 2)),
        "predicates": (predicate(), predicate()),
        "and_predicates": True,
        "pick_rows": True,
        "start_time": rng.choice(cells).timestamp,
        "row_regexp": rb":[a-f]",
        "value_regexp": rb"^[/r]",
        "keys_only": True,
        "reverse": True,
    }
    limits = ["row_offset", "row_limit", "cell_offset", "cell_limit", "cell_limit_per_family"]
    options |= {name: rng.randint(1, 7) for name in rng.sample(limits, 2)}
    if rng.random() < 0.3 and low < high:
        del options["row_intervals"]
        options["cell_intervals"] = (CellInterval(low, b"Location", True, high, b"Size", False),)
    return ScanSpec(**{name: value for name, value in options.items() if rng.random() < 0.35})


async def test_any_scan_gives_what_a_stored_table_gives():
    async with LocalCluster() as cluster:
        for path in ("/t", "/u"):
            await cluster.create(schema_of(f={}), path, [b"a", b"e", b"m", b"x"])
        await cluster.settle()
        view = await cluster.client.table("/sys/METADATA")
        copy = await cluster.create(schema_of(**{family: {} for family in FAMILIES}), "/copy")
        await cluster.settle()
        cells = await scan(view)
        await put(copy, *((cell.row, cell.family, cell.qualifier, cell.value, cell.timestamp) for cell in cells))

        async def outcome(table, spec):
            try:
                return [(c.row, c.family, c.qualifier, c.value, c.timestamp) for c in await scan(table, spec)]
            except HypercellError as error:
                return error.code

        rng, sizes = random.Random(1), set()
        for spec in (random_spec(rng, cells) for _ in range(400)):
            found = await outcome(view, spec)
            assert found == await outcome(copy, spec), spec
            sizes.add(len(found) if isinstance(found, list) else None)
        assert len(sizes) > 15


async def test_it_is_read_while_no_range_server_runs():
    async with LocalCluster() as cluster:
        await cluster.create(schema_of(f={}))
        await cluster.kill("rs1")
        found = await scan(await cluster.client.table("/sys/METADATA"), ScanSpec(columns=(Column("Path"),)))
        assert [cell.value for cell in found] == [b"/t"]
        assert await count_rows(await cluster.client.table("/sys/METADATA"), ScanSpec()) == 1
