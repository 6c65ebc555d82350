"""What an indexed read costs, and what becomes of an index in compactions, snapshots, backups and damaged files."""

import random
import sys
import unicodedata
from uuid import UUID

import pytest
from msgspec.structs import replace

from hypercell.backup.check import check
from hypercell.backup.repository import Repository
from hypercell.backup.restore import restore_all
from hypercell.backup.take import take_backup
from hypercell.model import text_analysis
from hypercell.model.errors import Code, Corrupt
from hypercell.model.ranges import STORES
from hypercell.model.text_analysis import Analysis, analyse
from hypercell.model.typed_schema import Index
from hypercell.runtime.budget import Budget, Claim
from hypercell.typed.kernels.read_template import pack_query, pack_read
from hypercell.typed.kernels.write_template import WriteTemplate
from hypercell.typed.requests import Action, Assignment, Change, Marker, Operator, Query, Read, Selector, Test, Write
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.engine import index_choice
from hypercell_rangeserver.engine.index_choice import IndexChoice
from hypercell_rangeserver.engine.kernels.blockbuilder import PLACE_SHIFT
from hypercell_rangeserver.engine.kernels.hits import StoreHits
from hypercell_rangeserver.engine.kernels.row_hits import StoreHitSource
from hypercell_rangeserver.engine.kernels.terms import find_between
from hypercell_rangeserver.engine.store import encoder
from tests.support.local import LocalCluster
from tests.support.storage import fails_with
from tests.support.waiting import until
from tests.typed.cluster import PAIRS, TypedCluster, insert, int32
from tests.typed.histories import mutation_of, read_all, row_key, table_of
from tests.typed.kernel_table import KernelTable

ROWS = 30_000
C, SERIAL, HALF = 2, 3, 4


def numbered_rows(state, partitions):
    table = table_of("(k int, c int, serial int, half int, PRIMARY KEY (k, c))")
    rows = KernelTable(replace(table, indexes=(Index("serial", SERIAL), Index("half", HALF))))
    assignments = Assignment(SERIAL, Action.SET, Marker(1)), Assignment(HALF, Action.SET, Marker(2))
    template = WriteTemplate(rows.layout, Write(Change.INSERT, (Marker(0),), (Marker(1),), assignments))
    rows.apply(b"".join(template.bind([int32(c % partitions), int32(c), int32(c % 2)]) for c in range(ROWS)))
    if state == "flushed":
        rows.flush()
    rows.keeps_blocks = True
    return rows


def where(*tests, **options):
    return Read(Query((Selector(C),), tuple(Test(Selector(id), op, (value,)) for id, op, value in tests)), **options)


async def chosen_scan(rows, read, claim=None):
    """Return it finished, and whether the engine's own choice was an index."""
    scan = rows.scan(pack_query(rows.layout, read.query), [pack_read(read)])
    lookups = scan.lookups(rows.new_terms())
    choice = IndexChoice(scan, [rows.cache], [await store.opened() for store in rows.stores])
    is_guided = bool(choice.most_hits) and await choice.guide(lookups, claim or Claim(Budget(2**30)), is_remote=True)
    return rows.finish(scan), is_guided


@pytest.mark.parametrize("partitions", [1, 10_000])
@pytest.mark.parametrize("state", ["cached", "flushed"])
async def test_a_read_follows_the_most_selective_index_to_single_rows_and_scans_for_common_values(state, partitions):
    rows, odd = numbered_rows(state, partitions), (HALF, Operator.IN, int32(1))
    between = (SERIAL, Operator.GT, int32(20_000)), (SERIAL, Operator.LE, int32(20_004))
    scan, is_guided = await chosen_scan(rows, where(odd, *between))
    assert (is_guided, scan.results) == (True, 2)
    assert scan.steps < 40
    assert sum(store.blocks_read for store in rows.stores) <= 8
    _, is_guided = await chosen_scan(rows, where(*between, partitions=(row_key(int32(0)),)))
    assert is_guided == (partitions == 1)
    for common in (odd, (SERIAL, Operator.LT, int32(ROWS // 2))):
        scan, is_guided = await chosen_scan(rows, where(common))
        assert (is_guided, scan.results) == (False, ROWS // 2)


async def test_hits_are_charged_to_the_budget_and_a_read_that_it_cannot_spare_them_for_scans(monkeypatch):
    monkeypatch.setattr(index_choice, "HIT_BYTES", 1000)
    rows, read, budget = numbered_rows("cached", 1), where((SERIAL, Operator.LT, int32(1000))), Budget(0)
    first, is_guided = await chosen_scan(rows, read, Claim(budget))  # which takes the one overdraft
    assert (is_guided, first.results, budget.held) == (True, 1000, 1000 * 1000)
    second, is_guided = await chosen_scan(rows, read, Claim(budget))
    assert (is_guided, second.pages, budget.held) == (False, first.pages, 1000 * 1000)


async def test_a_store_with_several_runs_of_terms_is_searched_in_each(monkeypatch):
    monkeypatch.setattr(encoder, "TERM_RUN_BYTES", 0)
    rows = numbered_rows("flushed", 10_000)
    terms = (await rows.stores[0].opened()).terms
    assert len([*terms.pages(b"", b"\xff")]) > 1
    assert terms.least_postings(b"", b"\xff") == 2 * ROWS
    found = await read_all(rows, where((SERIAL, Operator.GE, int32(100)), (SERIAL, Operator.LT, int32(9000))))
    assert sorted(found) == [(int32(c),) for c in range(100, 9000)]


async def test_values_that_differ_only_after_a_long_start_are_told_apart():
    rows, start = KernelTable(replace(table_of(PAIRS), indexes=(Index("v", 3),))), b"s" * 200
    rows.table = rows.layout.table
    rows.apply(b"".join(insert(rows, 0, c, start + b"%03d" % c) for c in range(500)))
    assert await read_all(rows, where((3, Operator.IN, start + b"007"))) == [(int32(7),)]
    assert rows.steps < 20
    assert await read_all(rows, where((3, Operator.GT, start + b"498"))) == [(int32(499),)]
    assert await read_all(rows, where((3, Operator.LT, start + b"001"))) == [(int32(0),)]


@pytest.mark.parametrize("place", [127, 1 << PLACE_SHIFT])
async def test_a_posting_that_points_to_no_cell_is_damage(place):
    rows = KernelTable(replace(table_of(PAIRS), indexes=(Index("v", 3),)))
    rows.apply(mutation_of(rows.layout.table, Write(Change.INSERT, (int32(0),), (int32(0),))))
    rows.flush()
    digits = b"\x7f" if place == 127 else b"\x80\x80\x80\x08"
    find_between(b"\x01t" + len(digits).to_bytes(4, "little") + digits, b"t", b"u", hits := StoreHits(0))
    assert hits.first == place
    store, read = await rows.stores[0].opened(), where((3, Operator.IN, b""))
    scan = rows.scan(pack_query(rows.layout, read.query), [pack_read(read)])
    assert scan.lookups(rows.new_terms())
    scan.follow([StoreHitSource(store, store.index, store.blocks, hits)], True)
    with pytest.raises(Corrupt, match="points to no cell"):
        rows.finish(scan)


async def test_a_block_that_is_out_of_order_is_damage_whoever_brought_it_into_the_cache():
    rows = KernelTable(table_of(PAIRS), block_size=200)
    rows.table = rows.layout.table
    rows.apply(b"".join(insert(rows, 0, c, b"value") for c in range(200)))
    rows.flush()
    [store] = rows.stores
    store.cached[1] = store.block(0)
    for _ in range(2):
        with pytest.raises(Corrupt, match="not in order"):
            await read_all(rows, where())


@pytest.mark.parametrize(
    ("text", "analysis", "expected"),
    [
        ("ÉCOLE Σ", Analysis.LOWER_CASE, "école σ"),  # noqa: RUF001
        ("e\u0301", Analysis.NORMALIZE, "é"),
        ("Ærøskøbing, Łódź, Straße, Þór ﬁ² «Ωй»", Analysis.ASCII, 'AEroskobing, Lodz, Strasse, THor fi2 "Ωй"'),
        ("E\u0301", Analysis.ASCII, "E\u0301"),
        ("E\u0301", ~Analysis.NONE, "e"),
    ],
)
def test_text_is_analysed(text, analysis, expected):
    assert analyse(text.encode(), analysis) == expected.encode()


def test_long_runs_of_marks_are_normalised_as_python_would_but_are_sorted_before_it_sees_them(monkeypatch):
    rng, normalize, seen = random.Random(0), unicodedata.normalize, []
    marks = [chr(code) for code in range(sys.maxunicode) if unicodedata.combining(normalize("NFD", chr(code))[0])]
    assert text_analysis._LONG_RUN_OF_MARKS.fullmatch("".join(marks))
    for _ in range(50):
        choices = [*rng.sample(marks, 9), *"\u0301\u0316\u0344\u0f73\u0338\u2260\u0b47\u0b3e"]
        text = "".join(rng.choice("aé=\u1100") + "".join(rng.choices(choices, k=rng.randrange(99))) for _ in range(5))
        assert analyse(text.encode(), Analysis.NORMALIZE) == normalize("NFC", text).encode()
    monkeypatch.setattr(unicodedata, "normalize", lambda form, text: seen.append(text) or normalize(form, text))
    analyse(("a" + "\u0301" * 100 + "\u0316" * 100).encode(), Analysis.NORMALIZE)
    assert seen[-1] == "a" + "\u0316" * 100 + "\u0301" * 100


async def with_value(rows, value):
    return sorted(int.from_bytes(c) for (c,) in await read_all(rows, where((3, Operator.IN, value))))


def are_indexed(cluster):
    trees = [range.tree for range in cluster.ranges()]
    return all({*tree.layout.indexes} <= {*store.indexes} for tree in trees for store in tree.stores["default"])


async def test_a_new_index_covers_old_files_at_once_and_goes_into_copies_of_its_table(tmp_path):
    repository = Repository(str(tmp_path))
    async with TypedCluster(servers=2) as cluster:
        rows = await cluster.create_typed(PAIRS)
        await rows.write(b"".join(insert(rows, c, c, b"%d" % (c % 4)) for c in range(8)))
        await cluster.compact(Compaction.MINOR)
        await cluster.run("CREATE INDEX ON t (v)")
        rows = await cluster.open()
        assert await with_value(rows, b"1") == [1, 5]
        await until(lambda: are_indexed(cluster))
        await rows.write(insert(rows, 1, 1, b"other") + insert(rows, 9, 9, b"1"))
        await cluster.client.create_snapshot("/k/s", "/k/t")
        await cluster.client.clone_snapshot("/k/s", "/k/copy")
        await cluster.client.clone_snapshot("/k/s", "/k/t", replace=True)
        taken = await take_backup(cluster.client.cluster, repository)
    async with LocalCluster() as cluster:
        await restore_all(cluster.client.cluster, repository, taken.id)
        for name, index in [("t", "t_v_idx"), ("copy", "t_v_idx_1")]:
            rows = await TypedCluster.open(cluster, name)
            assert (rows.table.indexes, await with_value(rows, b"1")) == ((Index(index, 3),), [5, 9])
        assert are_indexed(cluster)


async def test_a_column_that_returns_with_another_type_does_not_use_its_old_terms():
    value = UUID("00000000-0000-1000-8000-000000000007").bytes  # whose key differs between the two types
    async with TypedCluster() as cluster:
        rows = await cluster.create_typed("(k int, c int, v timeuuid, PRIMARY KEY (k, c))")
        await cluster.run("CREATE INDEX ON t (v)")
        rows = await cluster.open()
        await rows.write(insert(rows, 0, 1, value, timestamp=2**62))
        await cluster.run("DROP INDEX t_v_idx", "ALTER TABLE t DROP v", "ALTER TABLE t ADD v uuid")
        await cluster.run("CREATE INDEX ON t (v)")
        rows = await cluster.open()
        assert await with_value(rows, value) == [1]
        await until(lambda: are_indexed(cluster))
        assert await with_value(rows, value) == [1]


async def test_a_damaged_index_is_found_by_check_fails_its_reads_and_is_mended_by_a_compaction():
    async with TypedCluster() as cluster:
        await cluster.create_typed(PAIRS)
        await cluster.run("CREATE INDEX ON t (v)")
        rows = await cluster.open()
        await rows.write(insert(rows, 0, 1, b"v"))
        await cluster.compact(Compaction.MINOR)
        [path], [file] = cluster.files(STORES), cluster.ranges()[0].tree.record.files["default"]
        cluster.fs.damage(path, file.index_offset - 1)
        [fault] = (await check(cluster.client.cluster)).faults
        assert "secondary index" in repr(fault)
        with fails_with(Code.BAD_FORMAT, "secondary index"):
            await with_value(rows, b"v")
        await cluster.compact()
        assert await with_value(rows, b"v") == [1]
