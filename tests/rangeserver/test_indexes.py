"""That indexes are used, and spare reads. The model tests show that they give the right answers."""

import pytest
from msgspec.structs import replace

from hypercell.client.predicates import index_text
from hypercell.model.errors import Code
from hypercell.model.scanspec import Column, Match, Pattern, Predicate, ScanSpec
from hypercell.model.schema import AccessGroup, Family, GroupOptions, Schema
from hypercell_idl.rangeserver import Compaction, IndexKind
from tests.support.local import LocalCluster, put, scan
from tests.support.storage import fails_with
from tests.support.waiting import until

ROWS = 5000


def schema(indexed):
    tag = Family("tag", value_index=indexed, qualifier_index=indexed)
    return Schema((AccessGroup("default", (tag, Family("other")), GroupOptions(blocksize=2000)),))


def where(*predicates, **options):
    return ScanSpec(predicates=predicates, **options)


def value(match, text):
    return Predicate("tag", value=Pattern(match, text))


async def fill(table):
    await put(table, *((b"row%04d" % n, b"tag", b"q%04d" % (n % 2500), b"v%04d" % (n % 2500)) for n in range(ROWS)))
    await put(table, (b"row0007", b"other", b"", b"x"))
    await table.compact(Compaction.MINOR)


def cached_blocks(cluster):
    return sum(len(store.blocks) for range in cluster.ranges() for store in range.tree.stores["default"])


@pytest.mark.parametrize(
    "spec",
    [
        where(value(Match.EXACT, b"v0007")),
        where(value(Match.PREFIX, b"v0007")),
        where(value(Match.REGEX, b"^v000[7]")),
        where(Predicate("tag", Pattern(Match.EXACT, b"q0007"))),
        where(value(Match.EXACT, b"v0007"), value(Match.EXACT, b"absent")),
        where(value(Match.EXACT, b"v0007"), value(Match.PREFIX, b"v000"), and_predicates=True),
    ],
)
async def test_a_query_reads_only_the_blocks_of_its_rows(spec):
    async with LocalCluster() as cluster:
        table = await cluster.create(schema(indexed=True))
        await fill(table)
        found = [(cell.row, cell.family) for cell in await scan(table, spec)]
        assert found == [(b"row0007", b"tag"), (b"row0007", b"other"), (b"row2507", b"tag")]
        assert cached_blocks(cluster) <= 4
        await scan(table)
        assert cached_blocks(cluster) > 100


async def test_an_index_added_to_a_full_table_covers_the_old_data_at_once_and_is_then_built():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema(indexed=False))
        stale = await (await cluster.connect()).table("/t")
        await fill(table)
        spec = where(value(Match.EXACT, b"v0007"), columns=(Column("other"),))
        with fails_with(Code.HQL_PARSE_ERROR, "no index"):
            await table.open_scanner(spec)

        (group,) = table.schema.groups
        families = replace(group.families[0], value_index=True), group.families[1]
        await cluster.client.alter_table("/t", replace(table.schema, groups=(replace(group, families=families),)))
        assert [cell.row async for page in await stale.open_scanner(spec) for cell in page.unpack()] == [b"row0007"]

        (range,) = cluster.ranges()
        await until(lambda: all(store.indexes for store in range.tree.stores["default"]))
        assert [cell.row for cell in await scan(table, spec)] == [b"row0007"]
        assert cached_blocks(cluster) <= 4
        assert (await table.explain(spec)).indexes == [("tag", "value")]


async def test_values_that_differ_only_after_the_indexed_part_are_told_apart():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema(indexed=True))
        await put(table, (b"a", b"tag", b"", b"x" * 500 + b"a"), (b"b", b"tag", b"", b"x" * 500 + b"b"))
        for _ in range(2):
            assert [cell.row for cell in await scan(table, where(value(Match.EXACT, b"x" * 500 + b"b")))] == [b"b"]
            await table.compact(Compaction.MINOR)


async def test_a_damaged_index_page_is_an_error_and_not_a_miss():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema(indexed=True))
        await put(table, (b"a", b"tag", b"", b"needle"))
        await table.compact(Compaction.MINOR)
        ((file,),) = (range.tree.record.files["default"] for range in cluster.ranges())
        cluster.fs.damage(file.path, cluster.fs.contents(file.path).rindex(b"needle", 0, file.index_offset))
        with fails_with(Code.BAD_FORMAT, file.path):
            await scan(table, where(value(Match.EXACT, b"needle")))


@pytest.mark.parametrize(
    ("regexp", "prefix"),
    [(b"^abc", b"abc"), (b"^ab?c", b"a"), (b"^ab+c", b"ab"), (rb"^a\.b\d", b"a.b"), (b"^a{0}", b""), (b"^a|b", b"")],
)
def test_a_regexp_is_looked_up_by_what_every_match_starts_with(regexp, prefix):
    assert index_text(value(Match.REGEX, regexp), IndexKind.VALUE) == (prefix, False)


async def test_a_row_with_hits_in_many_blocks_hides_no_row_after_it():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema(indexed=True))
        await put(table, *((b"a", b"tag", b"%05d" % n, b"x") for n in range(3000)), (b"b", b"tag", b"", b"x"))
        await table.compact(Compaction.MINOR)
        later = [b"c%02d" % n for n in range(50)]
        await put(table, *((row, b"tag", b"", b"x") for row in later))
        found = await scan(table, where(value(Match.EXACT, b"x"), cell_limit_per_family=1))
        assert [cell.row for cell in found] == [b"a", b"b", *later]
