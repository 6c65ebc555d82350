import asyncio
import random
from contextlib import aclosing
from pathlib import Path

import duckdb
import polars
import pyarrow as pa
import pytest

import hypercell
from hypercell import Column, HypercellError, Where
from hypercell.bulk import shapes
from hypercell.client.parallel import parts_of, read_concurrently
from hypercell.model.scanspec import ScanSpec
from tests.support.waiting import eventually


def records(arrow):
    times = arrow["timestamp"].cast(pa.int64()).to_pylist()
    return list(zip(*(arrow[name].to_pylist() for name in ("row", "column", "value")), times, strict=True))


def cells(table, **options):
    return [(c.row, c.column.encode(errors="surrogateescape"), c.value, c.timestamp) for c in table.cells(**options)]


def rows(arrow):
    return [(each.pop("row"), {k: v for k, v in each.items() if v is not None}) for each in arrow.to_pylist()]


def fill(table, seed, qualifiers, count=3000):
    rng = random.Random(seed)
    with table.batch() as batch:
        for _ in range(count):
            row = bytes(rng.choices(b"ahipz\xfe\x01", k=rng.randint(1, 3)))
            column = rng.choice([b"f:", b"g:"]) + rng.choice(qualifiers)
            batch.put(row, {column: rng.randbytes(rng.choice([0, 1, 5, 200]))}, timestamp=rng.randint(-3, 9))


SCANS = [
    {},
    {"prefix": "h"},
    {"after": "h", "through": "p"},
    {"start": ("h", "g:a"), "stop": ("p", "g")},
    {"rows": ["z", "a", "hh", "none"]},
    {"columns": ["f:a", Column("g", prefix="b")]},
    {"where": Where("f:a", equals="")},
    {"since": 2, "until": 5, "versions": 1},
    {"limit": 200, "offset": 30},
    {"reverse": True},
    {"reverse": True, "limit": 150},
    {"keys_only": True, "row_regex": "^[ap]"},
    {"prefix": "nothing"},
]


def test_both_forms_agree_with_the_plain_scans(table):
    fill(table, 1, [b"", b"a", b"b", b"b:c", "é".encode()])
    for options in SCANS:
        expected = cells(table, **options)
        assert expected or options == SCANS[-1]
        whole = table.to_arrow(**options)
        whole.validate(full=True)
        assert records(whole) == expected, options
        assert records(table.scan_arrow(parallel=1, **options).read_all()) == expected, options
        assert sorted(records(table.scan_arrow(**options).read_all())) == sorted(expected), options
        wide = table.to_arrow(wide=True, **options)
        wide.validate(full=True)
        assert rows(wide) == list(table.scan(**options)), options
        assert table.scan_arrow(wide=True, parallel=1, **options).read_all() == wide, options


def test_bytes_that_are_not_text(table):
    table.put(b"\xfe", {b"f:\xff": b"\x00\x80"}, timestamp=7)
    assert records(table.to_arrow()) == [(b"\xfe", b"f:\xff", b"\x00\x80", 7)]
    with pytest.raises(HypercellError, match=r"in the row .*xfe.*'row' is .* which is no string"):
        table.to_arrow(text=True)
    with pytest.raises(HypercellError, match=r"the column 'f:.*xff' is not UTF-8"):
        table.to_arrow(wide=True)


def test_types_and_counters(table):
    table.put("a", {"f:x": "1", "f:y": "2.5", "g": "", "n:hits": "-7"}, timestamp=1999)
    table.put("z", {"f:x": "20"})
    wide = table.to_arrow(wide=True, text=True, types={"f:x": "int16", "f:y": pa.float64(), "f:absent": "bool"})
    assert wide.to_pydict() == {
        "row": ["a", "z"],
        "f:absent": [None, None],
        "f:x": [1, 20],
        "f:y": [2.5, None],
        "g": ["", None],
        "n:hits": [-7, None],
    }
    long = table.to_arrow(columns="n", types={"value": "int64", "timestamp": pa.timestamp("us", "UTC")})
    assert (long["value"][0].as_py(), long["timestamp"][0].value) == (-7, 1)
    table.put("b", {"f:x": "many"})
    with pytest.raises(HypercellError, match="in the row 'b', 'f:x' is 'many', which is no int16"):
        table.to_arrow(wide=True, types={"f:x": "int16"})


def test_an_empty_result_has_its_fields(table):
    assert table.to_arrow().schema.names == ["row", "column", "value", "timestamp"]
    for nothing in ({}, {"rows": []}):
        wide = table.scan_arrow(wide=True, columns=iter(["g:b", "n:a", "f:"]), **nothing).read_all()
        assert (len(wide), wide.schema.names, wide["n:a"].type) == (0, ["row", "g:b", "n:a", "f"], pa.int64())


def test_a_row_that_is_cut_across_pages_is_one_record(table):
    big = {f"f:{n:03}": bytes([n]) * 10_000 for n in range(100)}
    for row in "abc":
        table.put(row, big)
    table.put("d", {"g": "small"})
    assert len(list(table.scan_arrow(prefix="a"))) > 2
    assert rows(table.to_arrow(wide=True)) == [(b"a", big), (b"b", big), (b"c", big), (b"d", {"g": b"small"})]
    assert max(map(len, table.scan_arrow(wide=True))) <= 2


def test_families_named_like_fields_survive_a_round_trip(create):
    source, copy = (create(name, '"row", "column", "value"') for name in ("source", "copied"))
    source.put("r", {"column": "1", "value": "2"})
    assert source.to_arrow(wide=True).schema.names == ["row", "column:", "value:"]
    source.put("r", {"row": "3"})
    copy.load_arrow(source.to_arrow(wide=True))
    assert copy.get("r") == {"row": b"3", "column": b"1", "value": b"2"}


@pytest.mark.parametrize("rows", [["a"] * 6, ["a", "a", "i", "i", "q", "q"]], ids=["one range", "three ranges"])
def test_too_many_columns(table, monkeypatch, rows):
    monkeypatch.setattr(shapes, "MAX_WIDE_COLUMNS", 5)
    for number, row in enumerate(rows):
        table.put(row, {f"f:{number}": "x"})
    for read in (table.to_arrow, table.scan_arrow):
        with pytest.raises(HypercellError, match="at most 5 columns"):
            read(wide=True)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"columns": "x"}, HypercellError, "unknown column family 'x'"),
        ({"tombstones": True}, ValueError, "no place for tombstones"),
        ({"wide": True, "versions": 2}, ValueError, "one value for each column"),
        ({"parallel": 0}, ValueError, "at least 1"),
        ({"types": {"vaule": "int8"}}, ValueError, "types names 'vaule'"),
        ({"wide": True, "types": {"x:q": "int8"}}, ValueError, "types names 'x:q'"),
        ({"types": {"value": int}}, TypeError, "must be a pyarrow type"),
        ({"types": {"value": pa.list_(pa.month_day_nano_interval())}}, TypeError, "cannot be read as list"),
        ({"prefx": "a"}, TypeError, "did you mean 'prefix'"),
    ],
)
def test_bad_options_are_refused_by_the_call(table, options, error, message):
    for read in (table.to_arrow, table.scan_arrow):
        with pytest.raises(error, match=message):
            read(**options)


def test_pandas_polars_and_duckdb_read_a_stream(table):
    table.load_arrow({"row": [f"{'aiq'[n % 3]}{n}" for n in range(3000)], "f:n": range(3000)})

    def stream():
        return table.scan_arrow(wide=True, text=True, types={"f:n": "int64"})

    assert stream().read_pandas()["f:n"].sum() == sum(range(3000))
    assert polars.DataFrame(stream())["f:n"].sum() == sum(range(3000))
    assert duckdb.from_arrow(stream()).sum('"f:n"').fetchall() == [(sum(range(3000)),)]
    assert len(duckdb.from_arrow(table.scan_arrow()).limit(1).fetchall()) == 1


def test_each_cell_comes_once_while_ranges_split(db, table):
    keys = [f"{'aiq'[n % 3]}{n:05}" for n in range(30_000)]
    table.load_arrow({"row": keys, "f": keys})
    stream = table.scan_arrow(columns="f", text=True)
    batches = [stream.read_next_batch()]
    table.load_arrow({"row": keys, "g": [b"x" * 500] * len(keys)})
    eventually(lambda: len(table._connection.run(table._table._table.splits())) >= 6)
    assert sorted(pa.Table.from_batches([*batches, *stream])["value"].to_pylist()) == sorted(keys)


def test_a_lone_range_is_read_in_halves(db, create):
    table = create(splits="")
    keys = [f"{n:05}" for n in range(20_000)]
    table.load_arrow({"row": keys, "f": keys})
    db.execute("COMPACT TABLE t")

    def halves():
        """A range that is moving, or slow to answer, is not halved."""
        parts = table._connection.run(parts_of(table._table._table, ScanSpec(), 2))
        return len(parts) > 1 and parts

    first, second = eventually(halves)
    assert b"05000" < first.within[1] == second.within[0] < b"15000"
    assert table.to_arrow(text=True)["row"].to_pylist() == keys
    assert table.to_arrow(text=True, reverse=True, start="001")["row"].to_pylist() == keys[:99:-1]


def test_range_servers_do_not_import_the_data_frame_libraries_beside_them(small_cluster, db, table):
    table.load_arrow({"row": [*"aiz"], "f": [*"123"]})
    db.execute("COMPACT TABLE t")
    for name in ("rs1", "rs2"):
        mapped = Path(f"/proc/{small_cluster.process(name)['pid']}/maps").read_text()
        assert ("libarrow" in mapped, "/numpy/" in mapped, "/pandas/" in mapped) == (True, False, False)


async def test_the_asyncio_twin(small_cluster, db, table):
    async with hypercell.connect_async(dir=small_cluster.dir, namespace=db.path) as twin:
        same = await twin.table("t")
        assert await same.load_arrow({"row": ["a", "z"], "f:x": [1, 2]}) == 2
        assert await same.to_arrow() == table.to_arrow()
        batches = [batch async for batch in same.scan_arrow(wide=True, parallel=1)]
        assert pa.Table.from_batches(batches).to_pydict() == {"row": [b"a", b"z"], "f:x": [b"1", b"2"]}
        await anext(unfinished := same.scan_arrow())
    with pytest.raises(HypercellError, match="the connection is closed"):
        await anext(unfinished)


async def test_sources_run_side_by_side_and_only_a_little_ahead():
    made, closed = [], []

    async def source(number):
        try:
            for item in range(1000):
                made.append(number)
                yield item
        finally:
            closed.append(number)

    async with aclosing(read_concurrently(map(source, range(10)), 3)) as items:
        assert await anext(items) == (0, 0)
        for _ in range(50):
            await asyncio.sleep(0)
        assert set(made) == {0, 1, 2}
        assert len(made) <= 1 + 2 * 3
    await asyncio.sleep(0)
    assert sorted(closed) == [0, 1, 2]


def test_the_keys_of_counters_in_the_wide_form(table):
    table.increment("a", "n:hits")
    assert table.to_arrow(wide=True, keys_only=True).to_pylist() == [{"row": b"a", "n:hits": b""}]
