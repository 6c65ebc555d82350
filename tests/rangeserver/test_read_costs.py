"""A read costs about what it returns. Cost is counted, as steps of the scan kernel and bytes read from files."""

import asyncio
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from hypercell.client.parallel import parts_of
from hypercell.model.cells import Flag
from hypercell.model.limits import KIB, MIB
from hypercell.model.scanspec import Column, Match, Pattern, Predicate, RowInterval, ScanSpec
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, GroupOptions, Schema
from hypercell_idl.rangeserver import Compaction, ScanPage
from hypercell_rangeserver.engine.kernels.scan import Scan
from hypercell_rangeserver.engine.store.cellstore import CellStore
from tests.support.local import LocalCluster, put, scan, schema_of, values
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.long

MANY = 20_000
BLOCK = 4 * KIB
SMALL_BLOCKS = {"blocksize": BLOCK, "compressor": "none"}
FEW_STEPS = 40
RUN = [b"m%05d" % number for number in range(MANY)]


class Cost(NamedTuple):
    steps: int
    blocks: int


@pytest.fixture
def cost(monkeypatch):
    """Gives the cost of the reads since it was last called."""
    scans, sizes, read = [], [], CellStore.read

    def counted_scan(*arguments):
        scans.append(Scan(*arguments))
        return scans[-1]

    def counted_read(store, offset, size):
        sizes.append(size if store.loaded else 0)
        return read(store, offset, size)

    def take():
        taken = Cost(sum(each.steps for each in scans), round(sum(sizes) / BLOCK))
        del scans[:], sizes[:]
        return taken

    counted_scan.page = Scan.page
    monkeypatch.setattr("hypercell.runtime.backoff.FIRST_ATTEMPT_SECONDS", PATIENCE)  # a retry would be counted too
    monkeypatch.setattr("hypercell_rangeserver.engine.read_view.Scan", counted_scan)
    monkeypatch.setattr(CellStore, "read", counted_read)
    return take


def is_slight(cost, blocks=2):
    return 0 < cost.steps < FEW_STEPS and cost.blocks <= blocks


async def table_with_a_dead_run(cluster, how, flushed=False):
    """Only its first and last rows are left."""
    table = await cluster.create(schema_of(SMALL_BLOCKS, f={"ttl": 100} if how == "expired" else {}, g={}))
    await put(table, (b"a", b"g"), (b"z", b"g"), *((row, b"f") for row in RUN))
    if how == "deleted":
        await table.compact(Compaction.MINOR)
        await put(table, *((row, b"", b"", b"", None, Flag.DELETE_ROW) for row in RUN))
    elif how == "altered":
        (group,) = table.schema.groups
        families = replace(group.families[0], options=FamilyOptions(ttl=1)), group.families[1]
        await cluster.client.alter_table("/t", replace(table.schema, groups=(replace(group, families=families),)))
    if flushed:
        await table.compact(Compaction.MINOR)
    cluster.clock.advance(101 if how == "expired" else 2)
    return table


@pytest.mark.parametrize("how", ["deleted", "expired"])
async def test_a_dead_run_costs_nothing_once_compacted(cost, how):
    async with LocalCluster() as cluster:
        table = await table_with_a_dead_run(cluster, how)
        assert len(await values(table)) == 2
        assert cost().steps > MANY
        await table.compact(Compaction.MAJOR)
        cost()
        assert len(await values(table)) == 2
        assert is_slight(cost())


@pytest.mark.parametrize("flushed", [False, True])
@pytest.mark.parametrize("how", ["deleted", "expired", "altered"])
async def test_a_quiet_table_drops_a_dead_run_by_itself(monkeypatch, how, flushed):
    monkeypatch.setattr("hypercell_rangeserver.lifecycle.maintenance.IDLE_SECONDS", 0.01)
    async with LocalCluster() as cluster:
        table = await table_with_a_dead_run(cluster, how, flushed)
        (range_,) = cluster.ranges()
        cluster.clock.advance(700)
        await until(lambda: range_.tree.cell_bytes < 100)
        assert len(await values(table)) == 2


async def test_reads_that_keep_stepping_over_a_dead_run_get_it_compacted(monkeypatch):
    monkeypatch.setattr("hypercell_rangeserver.engine.tombstone_compaction.LEAST_DEAD_STEPS", 5 * MANY)
    async with LocalCluster() as cluster:
        table = await table_with_a_dead_run(cluster, "deleted")
        (range_,) = cluster.ranges()
        for _ in range(3):
            assert range_.tree.cell_bytes > MANY
            assert len(await values(table)) == 2
        await until(lambda: range_.tree.cell_bytes < 100 and not range_.tree.dead_steps)


@pytest.mark.parametrize("limit", ["row_limit", "cell_limit"])
async def test_a_limit_of_one_reads_one_block(cost, limit):
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(SMALL_BLOCKS, f={}))
        await put(table, *((row, b"f") for row in RUN))
        await table.compact(Compaction.MINOR)
        assert await values(table, ScanSpec(**{limit: 1})) == [(RUN[0], b"")]
        assert is_slight(cost(), blocks=1)


@pytest.mark.parametrize("flushed", [False, True])
async def test_a_wide_row_is_sought_in_and_not_walked(cost, flushed):
    def columns(*names):
        return ScanSpec(columns=tuple(Column("f", Pattern(Match.EXACT, name)) for name in names))

    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(SMALL_BLOCKS, f={}, g={}))
        await put(table, *((b"row", b"f", name) for name in RUN), (b"row", b"g", b"q"))
        if flushed:
            await table.compact(Compaction.MINOR)
        for spec, found in [
            (columns(RUN[15_000]), [RUN[15_000]]),
            (columns(*RUN[4000::6000]), RUN[4000::6000]),
            (ScanSpec(columns=(Column("g"),)), [b"q"]),
            (ScanSpec(cell_limit=3), RUN[:3]),
            (ScanSpec(cell_limit_per_family=2), [*RUN[:2], b"q"]),
        ]:
            assert [cell.qualifier for cell in await scan(table, spec)] == found
            assert is_slight(cost(), blocks=len(found) + 2)


@pytest.mark.parametrize("options", [{}, {"ttl": 1000}])
async def test_a_counter_is_read_in_a_few_steps_before_and_after_a_flush(cost, options):
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(SMALL_BLOCKS, n={"counter": True, **options}))
        await put(table, (b"other", b"n", b"", b"1"))
        await table.compact(Compaction.MINOR)
        await put(table, (b"k", b"n", b"", b"7"), (b"k", b"", b"", b"", None, Flag.DELETE_ROW))
        await put(table, *[(b"k", b"n", b"", b"2")] * MANY, (b"k", b"n", b"", b"=5"), *[(b"k", b"n", b"", b"3")] * MANY)
        for _ in range(2):
            assert [cell.value for cell in (await table.get_row(b"k")).unpack()] == [b"%d" % (5 + 3 * MANY)]
            assert is_slight(cost())
            await table.compact(Compaction.MINOR)


async def test_a_cell_that_was_overwritten_is_read_in_a_few_steps(cost):
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={"max_versions": 1}))
        await put(table, (b"a", b"f"), *((b"k", b"f", b"", value) for value in RUN), (b"z", b"f"))
        assert await values(table) == [(b"a", b""), (b"k", RUN[-1]), (b"z", b"")]
        assert is_slight(cost())


async def test_a_long_scan_fills_the_cache_only_the_second_time(cost, monkeypatch):
    monkeypatch.setattr("hypercell_rangeserver.engine.blockcache.PASSING_BYTES", 2 * MIB)
    monkeypatch.setattr("hypercell_rangeserver.engine.memory.TRIM_AFTER_BYTES", MIB)
    async with LocalCluster() as cluster:
        table, blocks = (
            await cluster.create(schema_of(SMALL_BLOCKS, f={})),
            cluster["rs1"].server.host.engine.memory.blocks,
        )
        await put(table, *((row, b"f", b"", bytes(200)) for row in RUN))
        await table.compact(Compaction.MAJOR)
        for least, most in [(MIB, 2.5 * MIB), (4 * MIB, 10 * MIB)]:
            assert len(await values(table)) == MANY
            assert least < blocks.size < most
        cost()
        assert len(await values(table)) == MANY
        assert cost().blocks == 0
        await table.compact(Compaction.MAJOR)
        assert blocks.size == 0


async def test_a_long_scan_leaves_the_blocks_of_other_reads_in_the_cache(cost):
    async with LocalCluster(memory_budget=MIB, scan_page_size=64 * KIB) as cluster:
        table = await cluster.create(schema_of(SMALL_BLOCKS, f={}))
        await put(table, *((row, b"f", b"", bytes(200)) for row in RUN))
        await table.compact(Compaction.MAJOR)
        cost()
        await asyncio.gather(*map(table.get_row, RUN[::500]))
        assert cost().blocks >= 40
        assert len(await values(table)) == MANY
        assert cost().blocks > 1000
        await asyncio.gather(*map(table.get_row, RUN[::500]))
        assert cost().blocks == 0


def state_is(text, match=Match.EXACT):
    return Predicate("state", value=Pattern(match, text))


async def table_with_an_index(cluster, rows):
    """Every other row has the state "a", and only the last "rare". A page holds about ten rows."""
    groups = ("small", Family("state", value_index=True)), ("large", Family("body"))
    table = await cluster.create(
        Schema(tuple(AccessGroup(name, (f,), GroupOptions(**SMALL_BLOCKS)) for name, f in groups))
    )
    await put(table, *((row, b"state", b"", b"ab"[n % 2 :][:1]) for n, row in enumerate(rows)))
    await put(table, *((row, b"body", b"", bytes(400)) for row in rows), (rows[-2], b"state", b"too", b"rare"))
    return table


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("source", ["cache", "store", "too many hits"])
async def test_an_index_scan_of_many_pages_costs_a_few_steps_for_each_row(cost, monkeypatch, source, reverse):
    if source == "too many hits":
        monkeypatch.setattr("hypercell_rangeserver.engine.index_candidates.MOST_CACHE_HITS", 100)
    async with LocalCluster(scan_page_size=5000) as cluster:
        table = await table_with_an_index(cluster, RUN[:3000])
        if source == "store":
            await table.compact(Compaction.MINOR)
        for predicates in [(state_is(b"a"),), (state_is(b"a"), state_is(b"", Match.PREFIX))]:
            spec = ScanSpec(predicates=predicates, and_predicates=True, reverse=reverse)
            assert sorted({cell.row for cell in await scan(table, spec)}) == RUN[:3000:2]
            assert cost().steps < 25 * 1500


async def test_an_index_scan_with_a_limit_or_a_rare_term_ignores_the_other_hits(cost):
    async with LocalCluster() as cluster:
        table = await table_with_an_index(cluster, RUN)
        await table.compact(Compaction.MINOR)
        for spec, row in [
            (ScanSpec(predicates=(state_is(b"a"),), row_limit=1), RUN[0]),
            (ScanSpec(predicates=(state_is(b"a"), state_is(b"rare")), and_predicates=True), RUN[-2]),
        ]:
            assert {cell.row for cell in await scan(table, spec)} == {row}
            spent = cost()
            assert spent.steps < 2 * FEW_STEPS
            assert spent.blocks < 12  # of which most are the index's


def named_rows(rows, **options):
    intervals = tuple(RowInterval(row, True, row, True) for row in rows)
    return ScanSpec(row_intervals=intervals, scan_and_filter_rows=True, **options)


@pytest.mark.parametrize("reverse", [False, True])
async def test_a_lookup_of_many_rows_sends_each_only_a_few_times(monkeypatch, reverse):
    rows = RUN[:3000]
    async with LocalCluster(scan_page_size=5000) as cluster:
        table = await cluster.create(schema_of(f={}), split_rows=rows[999::1000])
        await put(table, *((row, b"f", b"", bytes(200)) for row in rows))
        send, calls = table._locator.call, []
        monkeypatch.setattr(table._locator, "call", lambda *given: calls.append(given[1]) or send(*given))
        assert sorted(cell.row for cell in await scan(table, named_rows(rows, reverse=reverse))) == rows
        assert sum(len(call.intervals) for call in calls if isinstance(call, ScanPage)) < 3 * len(rows)
        parts = await parts_of(table, named_rows(rows, reverse=reverse))
        assert [len(part.row_intervals) for part in parts] == [1000] * 3


async def test_thousands_of_named_columns_are_found_among_other_tests(cost):
    names = RUN[::-3]
    columns = [Pattern(Match.PREFIX, RUN[100][:-1]), *(Pattern(Match.EXACT, name) for name in names)]
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, *((b"row", b"f", name) for name in RUN))
        found = await scan(table, ScanSpec(columns=tuple(Column("f", each) for each in columns)))
        assert [cell.qualifier for cell in found] == sorted({*names, *RUN[100:110]})
        assert cost().steps < 3 * len(names)
