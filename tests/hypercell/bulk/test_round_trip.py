"""DUMP and LOAD, on a cluster."""

import asyncio
import csv
import os
import random
import re
from contextlib import asynccontextmanager
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hypercell.bulk import export_columnar, scan_order
from hypercell.bulk.display import Display
from hypercell.bulk.export import Target, writing
from hypercell.bulk.files import LocalFiles
from hypercell.bulk.formats import Format
from hypercell.bulk.kernels.tsv_write import LineWriter
from hypercell.hql.session import Session
from hypercell.model.errors import HypercellError
from tests.support.loading import load
from tests.support.local import LocalCluster, put, scan, schema_of
from tests.support.zones import time_zone

SCHEMA = schema_of(f={}, g={"max_versions": 2}, oldest={"time_order_desc": True}, n={"counter": True})
PIECES = [
    *(
        b"\r",
        b"\n",
        b"\r\n",
        b"\t",
        b"\\",
        b"\\n",
        b"\\N",
        b"#",
        b":",
        b" ",
        b",",
        b";",
        b'"',
        b"a",
        b"NULL",
        b"DELETE",
    ),
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"\xc3\x28", b"\x80", b"\x1f\x8b\x08", b"PAR1\x15"),
]
TIMES = [-(2**63), -(2**63) + 3, -(10**18), -1, 0, 1, 1_700_000_000_123_456_789, 2**63 - 2]
TOTALS = [-(2**63), -5, 0, 7, 2**63 - 1]


def odd_cells(seed, count):
    rng = random.Random(seed)

    def text(least, more=()):
        return b"".join(rng.choices([*PIECES, *more], k=rng.randint(least, 3)))

    for _ in range(count):
        row, family, qualifier = text(1), rng.choice([b"f", b"g", b"oldest", b"n"]), text(0)
        for time in rng.sample(TIMES, rng.randint(1, 3)):
            value = b"=%d" % rng.choice(TOTALS) if family == b"n" else text(0, [b"\0", b"\0\0", rng.randbytes(9)])
            yield row, family, qualifier, value, time


@asynccontextmanager
async def filled(cells, split_rows=()):
    async with LocalCluster() as cluster:
        await put(await cluster.create(SCHEMA, "/t", split_rows), *cells)
        session = Session(cluster.client, "/", LocalFiles())
        yield cluster, lambda statement: session.execute(statement.encode())


async def contents(cluster, path):
    return [cell[:5] for cell in await scan(await cluster.client.table(path))]


async def test_any_bytes_come_back_from_each_format(tmp_path, monkeypatch):
    monkeypatch.setattr(export_columnar, "GROUP_BYTES", 1000)
    large = b"large", b"f", b"", b'"\n\\\0,' * 400_000, 5
    async with filled([*odd_cells(1, 1500), large], [b"#", b"a"]) as (cluster, run):
        original = await contents(cluster, "/t")
        assert len(original) > 2000
        for number, name in enumerate(["a.tsv", "a.gz", "a.csv", "a.csv.gz", "a.parquet", "a.arrow"]):
            await run(f"DUMP TABLE t BUCKETS {number} INTO FILE '{tmp_path / name}'")
            await run(f"CREATE TABLE copy{number} LIKE t")
            written = await run(f"LOAD DATA INFILE '{tmp_path / name}' INTO TABLE copy{number}")
            assert (await contents(cluster, f"/copy{number}"), written.warning) == (original, ""), name


def as_hypertable_dumps(cell, timestamps=True):
    """From Hypertable's rules alone: four escapes, and every other byte raw."""
    escapes = {b"\n": b"\\n", b"\t": b"\\t", b"\0": b"\\0", b"\\": b"\\\\"}
    row, qualifier, value = (re.sub(rb"[\n\t\0\\]", lambda found: escapes[found[0]], cell[i]) for i in (0, 2, 3))
    column = cell[1] + (b":" + qualifier if qualifier else b"")
    return b"\t".join([b"%d" % cell[4]] * timestamps + [row, column, value]) + b"\n"


async def test_a_dump_has_the_bytes_that_hypertable_writes(tmp_path):
    async with filled(odd_cells(2, 300)) as (cluster, run):
        lines = b"".join(as_hypertable_dumps(cell) for cell in await contents(cluster, "/t"))
        await run(f"DUMP TABLE t INTO FILE '{tmp_path}/a'")
        assert (tmp_path / "a").read_bytes() == b"#timestamp\trow\tcolumn\tvalue\n" + lines
        printed = await run("DUMP TABLE t")
        writer = LineWriter(printed.display, nanoseconds=False)
        assert b"".join([writer.lines(*page) async for page in printed.scanner]) == lines


@pytest.mark.parametrize("timestamps", [True, False])
@pytest.mark.parametrize("has_header", [True, False])
def test_a_dump_from_hypertable_loads_exactly_whichever_cell_is_first(timestamps, has_header):
    cells = [cell for cell in odd_cells(3, 800) if cell[1] == b"f"]
    header = b"#" + b"timestamp\t" * timestamps + b"row\tcolumn\tvalue\n" if has_header else b""
    for pair in zip(cells, reversed(cells), strict=True):
        dump = header + b"".join(as_hypertable_dumps(cell, timestamps) for cell in pair)
        expected = [(row, b"f:" + q if q else b"f", value, time)[: 3 + timestamps] for row, _, q, value, time in pair]
        options = "" if header else "ENCODING = 'binary'" + " SINGLE_CELL_FORMAT" * dump.startswith(b"#")
        assert load(dump, options).cells == expected, dump


async def test_buckets_interleave_ranges_and_filters_reach_them_all():
    rows = [b"%02d-%d" % (number, part) for number in range(25) for part in range(4)]
    cells = [(row, b"f", b"", b"x" * (1_100_000 if row < b"03" else 1) + row) for row in rows]
    async with filled(cells, rows[3:-1:4]) as (_, run):

        async def dumped(clauses):
            return [cell.row async for page in (await run(f"DUMP TABLE t {clauses}")).scanner for cell in page.unpack()]

        assert await dumped("") == rows
        mixed = await dumped("BUCKETS 25")
        assert sorted(mixed, key=lambda row: row[:2]) == rows
        assert len(list(groupby(row[:2] for row in mixed))) > 25
        filtered = await dumped("WHERE ROW REGEXP '-[12]' AND VALUE REGEXP '[23]$' BUCKETS 2")
        assert sorted(filtered) == rows[2::4]


async def test_a_copy_without_timestamps_keeps_the_order_of_versions(tmp_path):
    big = [(b"big", b"f", b"", b"%d" % n * 300_000, n) for n in range(8)]  # one cell, over several pages
    cells = [cell for cell in odd_cells(4, 300) if cell[1] != b"n"]
    async with filled([*cells, *big], [b"#", b"a"]) as (cluster, run):
        original = [cell[:4] for cell in await contents(cluster, "/t")]
        exports = [
            "SELECT * FROM t",
            "SELECT * FROM t REVERSE DISPLAY_REVISIONS",
            "DUMP TABLE t NO_TIMESTAMPS BUCKETS 3",
        ]
        for number, (export, name) in enumerate(zip(exports, ["a.tsv", "a.parquet", "a.csv"], strict=True)):
            await run(f"{export} INTO FILE '{tmp_path / name}'")
            await run(f"CREATE TABLE copy{number} LIKE t")
            await run(f"LOAD DATA INFILE '{tmp_path / name}' INTO TABLE copy{number}")
            assert [cell[:4] for cell in await contents(cluster, f"/copy{number}")] == original, export


async def test_the_versions_of_one_cell_that_wait_for_their_oldest_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(scan_order, "MAX_FRAME_BYTES", 1000)
    async with filled([(b"r", b"f", b"", b"x" * 600, n) for n in range(2)]) as (_, run):
        with pytest.raises(HypercellError, match="copy it with its timestamps"):
            await run(f"SELECT * FROM t INTO FILE '{tmp_path}/a'")


@pytest.mark.parametrize("name", ["a.tsv", "a.csv"])
async def test_times_in_a_file_are_the_same_instants_over_a_clock_change_and_in_another_zone(tmp_path, name):
    start = 1_730_608_200  # 2024-11-03 00:30 in New York
    async with filled([(b"r", b"f", b"", b"%d" % n, (start + 1800 * n) * 10**9) for n in range(6)]) as (cluster, run):
        with time_zone("America/New_York"):
            await run(f"SELECT * FROM t DISPLAY_TIMESTAMPS INTO FILE '{tmp_path / name}'")
        assert b"2024-11-03 01:30:00.000000000-04:00" in (tmp_path / name).read_bytes()
        with time_zone("Asia/Tokyo"):
            await run("CREATE TABLE copy LIKE t")
            await run(f"LOAD DATA INFILE '{tmp_path / name}' INTO TABLE copy")
        assert await contents(cluster, "/copy") == await contents(cluster, "/t")
        assert len(await contents(cluster, "/copy")) == 6


async def test_a_dump_keeps_timestamps_that_look_like_a_coarser_unit(tmp_path):
    async with filled([(b"r", b"f", b"", b"v", 1_700_000_000 * 1000**n) for n in range(4)]) as (cluster, run):
        for number, name in enumerate(["a.tsv", "a.csv", "a.parquet"]):
            await run(f"DUMP TABLE t INTO FILE '{tmp_path / name}'")
            await run(f"CREATE TABLE copy{number} LIKE t")
            await run(f"LOAD DATA INFILE '{tmp_path / name}' INTO TABLE copy{number}")
            assert await contents(cluster, f"/copy{number}") == await contents(cluster, "/t")


async def test_other_programs_read_the_exports(tmp_path):
    async with filled([(b"r,1", b"f", b'"q"', b"a\r\nb\\", 5), (b"s", b"g", b"", b"", -1)]) as (_, run):
        for clauses in ("a.csv'", "b' FORMAT = PARQUET", "c.feather' KEYS_ONLY"):
            await run(
                f"SELECT * FROM t {'DISPLAY_TIMESTAMPS' * ('PARQUET' in clauses)} INTO FILE '{tmp_path}/{clauses}"
            )
        await run(f"SELECT * FROM t WHERE ROW = 'none' INTO FILE '{tmp_path}/empty.parquet'")
    with open(tmp_path / "a.csv", newline="") as file:
        assert list(csv.reader(file)) == [["row", "column", "value"], ["r,1", 'f:"q"', "a\r\nb\\"], ["s", "g", ""]]
    table = pq.read_table(tmp_path / "b")
    assert table.schema.field("timestamp").type == pa.timestamp("ns", "UTC")
    assert table["timestamp"].cast(pa.int64()).to_pylist() == [5, -1]
    assert table.drop_columns("timestamp").to_pydict() == {
        "row": [b"r,1", b"s"],
        "column": [b'f:"q"', b"g"],
        "value": [b"a\r\nb\\", b""],
    }
    assert pa.ipc.open_file(tmp_path / "c.feather").read_all().to_pydict() == {"row": [b"r,1", b"s"]}
    assert pq.read_table(tmp_path / "empty.parquet").to_pydict() == {"row": [], "column": [], "value": []}


@pytest.mark.parametrize("format", [format for format in Format if format is not Format.JSON])
@pytest.mark.parametrize("error", [asyncio.CancelledError(), OSError("the disk is full")], ids=["cancelled", "failed"])
async def test_an_export_that_ends_early_leaves_the_earlier_file(tmp_path, format, error):
    (tmp_path / "a.gz").write_bytes(b"good")
    with pytest.raises((asyncio.CancelledError, HypercellError)):
        async with writing(LocalFiles(), Target(f"{tmp_path}/a.gz", format), Display(), nanoseconds=False):
            raise error
    assert (os.listdir(tmp_path), (tmp_path / "a.gz").read_bytes()) == (["a.gz"], b"good")
