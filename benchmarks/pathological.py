"""Reads that could cost far more than they return, each beside a plain read that returns the same.

A hard case has a million of something that the read does not want. The calls go straight to a range server in this
process, so that no network time hides the difference. A figure is the median of 101 reads, with the blocks cached.
"""

import argparse
import statistics
from collections.abc import AsyncIterator, Iterable
from typing import Any, NamedTuple

import uvloop

from benchmarks.common import Times, check
from benchmarks.embedded import Embedded, EmbeddedTable, embedded
from hypercell.model.cells import Flag
from hypercell.model.kernels.packing import unpack
from hypercell.model.scanspec import Column, Match, Pattern, ScanSpec
from hypercell_idl.rangeserver import Compaction
from tests.support.local import schema_of

MANY = 1_000_000
READS = 101
SCHEMA = schema_of(f={"max_versions": 1}, t={"ttl": 100}, n={"counter": True})

Cells = list[tuple[bytes, bytes, bytes, bytes]]  # row, family, qualifier, value


class Case(NamedTuple):
    name: str
    table: EmbeddedTable
    spec: ScanSpec
    answer: Cells


async def table_of(engine: Embedded, cells: Iterable[tuple[Any, ...]], compacted: bool) -> EmbeddedTable:
    table = await engine.create(SCHEMA)
    await table.load(cells)
    if compacted:
        await table.compact(Compaction.MAJOR)
    return table


async def cases(engine: Embedded, many: int) -> AsyncIterator[Case]:
    names = [b"m%07d" % number for number in range(many)]
    ends = [(b"a", b"f", b"", b"v"), (b"z", b"f", b"", b"v")]

    table = await table_of(engine, [*ends, *((row, b"f") for row in names)], compacted=True)
    yield Case("LIMIT 1 of a million rows", table, ScanSpec(row_limit=1), ends[:1])
    await table.load((row, b"", b"", b"", None, Flag.DELETE_ROW) for row in names)
    await table.compact(Compaction.MAJOR)
    yield Case("Scan past a million deleted rows, compacted", table, ScanSpec(), ends)

    table = await table_of(engine, [*ends, *((row, b"t") for row in names)], compacted=True)
    engine.clock.advance(101)
    await table.compact(Compaction.MAJOR)
    yield Case("Scan past a million expired cells, compacted", table, ScanSpec(), ends)

    row = [(b"row", b"f", name, b"v") for name in names]
    table = await table_of(engine, row, compacted=True)
    for count, cells in (("One", [row[many // 2]]), ("Five", row[many // 10 :: many // 5])):
        columns = tuple(Column("f", Pattern(Match.EXACT, name)) for _, _, name, _ in cells)
        yield Case(f"{count} of a row's million columns", table, ScanSpec(columns=columns), cells)
    yield Case("CELL_LIMIT 10 of a row's million columns", table, ScanSpec(cell_limit=10), row[:10])

    table = await table_of(engine, [(b"k", b"n", b"", b"1")] * many, compacted=False)
    check(table.range.tree.cached_bytes > 40 * many, "the increments were flushed")
    yield Case("A counter with a million unflushed increments", table, ScanSpec(), [(b"k", b"n", b"", b"%d" % many)])

    table = await table_of(engine, ((b"k", b"f", b"", value) for value in names), compacted=False)
    yield Case("A cell with a million unflushed overwrites", table, ScanSpec(), [(b"k", b"f", b"", names[-1])])


async def milliseconds(case: Case) -> float:
    times = Times()
    for _ in range(READS):
        with times.measure():
            pages = [page async for page in case.table.pages(case.spec)]
        check([cell[:4] for cell in unpack(b"".join(pages), case.table.families)] == case.answer, case.name)
    return times.median * 1000


async def run(runs: int, many: int) -> dict[str, dict[str, list[float]]]:
    results = {}
    async with embedded() as engine:
        async for hard in cases(engine, many):
            plain = hard._replace(table=await table_of(engine, hard.answer, not hard.table.range.tree.cached_bytes))
            pairs = [(await milliseconds(hard), await milliseconds(plain)) for _ in range(runs)]
            results[f"{hard.name}, ms"] = {"Hard case": [a for a, _ in pairs], "Plain case": [b for _, b in pairs]}
    return results


def measure(runs: int, many: int = MANY) -> dict[str, dict[str, list[float]]]:
    return uvloop.run(run(runs, many))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    for name, columns in measure(parser.parse_args().runs).items():
        hard, plain = map(statistics.median, columns.values())
        print(f"{name}: {hard:.3f}; plain {plain:.3f}; ratio {hard / plain:.2f}")


if __name__ == "__main__":
    main()
