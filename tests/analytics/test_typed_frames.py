"""Data frames into typed tables and back."""

import asyncio
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import ip_address
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hypercell
from hypercell import HypercellError, InvalidRequest
from hypercell.api import typed_scan
from hypercell.bulk.conversions.nested import decoded
from hypercell.bulk.kernels.arrow_values import Values
from hypercell.bulk.load_report import Findings
from hypercell.bulk.loadspec import LoadSpec
from hypercell.bulk.readers.batches import Input, numbered
from hypercell.bulk.typed import row_loader
from hypercell.bulk.typed.arrow_rows import ArrowColumns
from hypercell.bulk.typed.fitting import fit
from hypercell.bulk.typed.objects import with_arrays
from hypercell.bulk.typed.value_text import to_text
from hypercell.cql import values
from hypercell.cql.results import pack_rows
from hypercell.model import data_types as cql
from tests.analytics.typed_values import fill_with_every_type, raw_rows, readable_value
from tests.cql.samples import TYPES
from tests.support import flights
from tests.support.tools import TOOLS
from tests.typed.histories import table_of

PAIRS = "(k int, c int, v text, PRIMARY KEY (k, c))"
NOON = datetime(2024, 1, 31, 12, tzinfo=UTC)


def serialized(array, type, **spec):
    column = Values(type, fit(array, type, LoadSpec(**spec)))
    return [*map(column.serialize, range(len(array)))]


@pytest.mark.parametrize("name", TYPES)
def test_values_come_back_as_the_same_bytes_from_arrow_and_from_text(name):
    rng, type = random.Random(name), TYPES[name]
    given = [None if rng.random() < 0.2 else readable_value(rng, type) for _ in range(60)]
    array = ArrowColumns(["c"], [type]).decode((pack_rows([each] for each in given), len(given)))["c"]
    for start in (0, 11):
        assert serialized(array[start:], type) == given[start:]
        assert serialized(to_text(array, type)[start:], type) == given[start:]


@pytest.mark.parametrize(
    ("given", "type", "expected"),
    [
        (pa.array([3.0]), cql.TINYINT, 3),
        (pa.array([Decimal("-300.00")]), cql.INT, -300),
        (pa.array([2**64 - 1], pa.uint64()), cql.VARINT, 2**64 - 1),
        (pa.array([2.0**70]), cql.VARINT, 2**70),
        (pa.array([Decimal("0.00")]), cql.DECIMAL, Decimal("0.00")),
        (pa.array([Decimal("-1.50")], pa.decimal32(5, 2)), cql.DECIMAL, Decimal("-1.50")),
        (pa.array([0.1]), cql.DECIMAL, Decimal("0.1")),
        (pa.array([0.1]), cql.FLOAT, 0.1),
        (pa.array([Decimal("0.1")]), cql.DOUBLE, 0.1),
        (pa.array([2**60]), cql.DOUBLE, 2.0**60),
        (pa.array(["a"]).dictionary_encode(), cql.TEXT, "a"),
        (pa.array(["a"], pa.string_view()), cql.ASCII, "a"),
        (pa.array([NOON], pa.timestamp("ns", "Asia/Tokyo")), cql.TIMESTAMP, int(NOON.timestamp()) * 1000),
        (pa.array([datetime(1970, 1, 1, 1)]), cql.TIMESTAMP, 3_600_000),
        (pa.array([date(1970, 1, 2)]), cql.TIMESTAMP, 86_400_000),
        (pa.array([datetime(1969, 12, 31)]), cql.DATE, -1),
        (pa.array([15 * 3600], pa.timestamp("s", "Asia/Tokyo")), cql.DATE, 1),
        (pa.array([time(0, 0, 1)], pa.time32("s")), cql.TIME, 10**9),
        (pa.array([timedelta(days=-1)]), cql.DURATION, (0, 0, -86_400 * 10**9)),
        (pa.array([UUID(int=5).bytes]), cql.UUID, UUID(int=5)),
        (pa.array([[2, 1, 2]], pa.list_view(pa.int8())), cql.set_of(cql.INT), [1, 2]),
        (pa.array([{"b": 1, "a": 2.5}, {"c": 1}]), cql.map_of(cql.TEXT, cql.DOUBLE), {"a": 2.5, "b": 1.0}),
        (pa.array([[(1, 2)]]), cql.map_of(cql.INT, cql.INT), {1: 2}),
        (pa.array([[1, 2]]), cql.tuple_of([cql.INT, cql.DOUBLE]), (1, 2.0)),
        (pa.array([{"Y": "a"}]), TYPES["f_point"], (None, "a")),
        (pa.array([" 1e+05 "]), cql.INT, 100_000),
        (pa.array(["517.0"]), cql.INT, 517),
        (pa.array(["Yes"]), cql.BOOLEAN, True),
        (pa.array(["1 Jan 1970 2:00 PM +01:00"]), cql.TIMESTAMP, 13 * 3_600_000),
        (pa.array(["02.01.1970"]), cql.DATE, 1),
        (pa.array(["9:30 PM"]), cql.TIME, 77_400 * 10**9),
        (pa.array(["P1Y1WT1M0.5S"]), cql.DURATION, (12, 7, 60_500_000_000)),
    ],
)
def test_a_value_of_another_type_is_taken_if_it_is_exact(given, type, expected):
    assert serialized(given, type)[0] == values.from_python(type, expected)


@pytest.mark.parametrize(
    ("given", "type", "cause"),
    [
        ([128], cql.TINYINT, "out of range"),
        (pa.array([2**63], pa.uint64()), cql.BIGINT, "out of range"),
        ([2.0**63], cql.BIGINT, "out of range"),
        ([Decimal(2**64)], cql.BIGINT, "out of range"),
        ([1.5], cql.INT, "not a whole number"),
        ([float("nan")], cql.INT, "not a whole number"),
        ([Decimal("1.5")], cql.VARINT, "not a whole number"),
        ([True], cql.INT, "its type is bool"),
        ([7], cql.TEXT, "its type is int64"),
        ([2**53 + 1], cql.DOUBLE, "too many digits"),
        ([Decimal("0.12345678901234567891")], cql.DOUBLE, "too many digits"),
        ([0.123456789012], cql.FLOAT, "too few digits"),
        ([2**24 + 1], cql.FLOAT, "too few digits"),
        ([1e300], cql.FLOAT, "too few digits"),
        ([float("inf")], cql.DECIMAL, "not a number"),
        (pa.array([1], pa.timestamp("ns")), cql.TIMESTAMP, "finer than a millisecond"),
        (pa.array([2**62], pa.timestamp("s")), cql.TIMESTAMP, "out of range"),
        ([1706693400], cql.TIMESTAMP, "needs a unit"),
        ([NOON], cql.DATE, "time of day"),
        (pa.array([2**62], pa.duration("s")), cql.DURATION, "292 years"),
        (pa.array([(1, -1, 0)], pa.month_day_nano_interval()), cql.DURATION, "same sign"),
        (["é"], cql.ASCII, "starts no character"),
        ([b"\xff"], cql.TEXT, "starts no character"),
        ([UUID(int=5).bytes], cql.TIMEUUID, "version"),
        (["1.2.3"], cql.INET, "not an IP address"),
        ([[1, None]], cql.list_of(cql.INT), "cannot hold null"),
        ([[2**40]], cql.list_of(cql.INT), "out of range"),
        ([[1.0]], TYPES["v_float"], "1 elements, not 2"),
        ([{"z": 1}], TYPES["f_point"], "no field 'z'"),
        (['{"z": 1}'], TYPES["f_point"], "no field 'z'"),
        (["{'a', 'b'}"], TYPES["m_set"], "is JSON"),
        (["0xFF"], cql.TINYINT, "not a number"),
        (["1,5"], cql.DOUBLE, "write a point"),
        (["1.000"], cql.INT, "thousands"),
        (["1e999"], cql.DOUBLE, "out of range"),
        (["1e-999"], cql.DOUBLE, "out of range"),
        (["1e999999999"], cql.VARINT, "out of range"),
        (["1e9999999999"], cql.DECIMAL, "out of range"),
        (["2024-01-31 12:00:00.0001"], cql.TIMESTAMP, "finer than a millisecond"),
        (["2024-01-31 12:00:00.000000001Z"], cql.TIMESTAMP, "finer than a millisecond"),
        (["01/02/2024"], cql.DATE, "two ways"),
        (["25:00"], cql.TIME, "not a time of day"),
        (["abc"], cql.BLOB, "0x"),
    ],
)
def test_a_value_that_would_change_is_refused(given, type, cause):
    with pytest.raises((ValueError, HypercellError), match=cause):
        serialized(pa.array(given), type)


def test_a_time_without_a_zone_is_in_the_zone_that_is_given():
    expected = [values.from_python(cql.TIMESTAMP, 0)]
    for given in (datetime(1970, 1, 1, 9), "1970-01-01 09:00", "1 Jan 1970 9:00", "1970-01-01 00:00Z"):
        assert serialized(pa.array([given]), cql.TIMESTAMP, time_zone="Asia/Tokyo") == expected
    with pytest.raises(ValueError, match="skip or repeat"):
        serialized(pa.array([datetime(2024, 10, 27, 2, 30)]), cql.TIMESTAMP, time_zone="Europe/Oslo")


def test_a_copy_through_arrow_has_the_rows_that_cql_wrote(keyspace):
    source, copy = fill_with_every_type(keyspace, "source", 30), fill_with_every_type(keyspace, "copy", 0)
    exact = {name: field.type for name in TYPES for field in ArrowColumns([name], [TYPES[name]]).plain}
    assert copy.load_arrow(source.scan_arrow(types=exact)) == source.count() == 32
    assert raw_rows(keyspace, "copy") == raw_rows(keyspace, "source")
    assert copy.scan_arrow(parallel=1).read_all().schema == keyspace.cql("SELECT * FROM source").to_arrow().schema


@pytest.mark.parametrize("convert", [pa.table, pa.Table.to_pandas, pl.from_arrow], ids=["arrow", "pandas", "polars"])
def test_a_table_made_for_a_frame_gives_it_back(keyspace, convert):
    data = pa.table(
        {
            "Name": ["a", "b"],
            "at": pa.array([NOON, NOON], pa.timestamp("ms", "UTC")),
            "day": [date(2024, 1, 31), None],
            "n": pa.array([1, 2], pa.int16()),
            "place": [{"x": 1.5, "tags": ["p"]}, None],
            "price": [Decimal("1.50"), None],
            "tags": [[], None],
        }
    )
    data = data.set_column(6, "tags", data["tags"].cast(pa.list_(pa.string())))
    frame = convert(data)
    table = keyspace.create_table("t", data.schema, partition_key="Name", clustering_key="at", descending="at")
    assert [*table.columns().values()] == [
        *("text", "timestamp", "date", "smallint", "frozen<t_place>", "decimal", "frozen<list<text>>")
    ]
    assert table.load_arrow(frame) == 2
    assert table.to_arrow().sort_by("Name").to_pylist() == data.to_pylist()
    assert table.to_arrow(types=data.schema).sort_by("Name") == data


def test_creating_refuses_what_it_cannot_make(keyspace, db):
    frame = pd.DataFrame({"id": [1], "x": [None]}).set_index("id")
    for place, options, cause in [
        (keyspace, {"partition_key": "id"}, "'x' cannot be a column: it has only nulls"),
        (keyspace, {"partition_key": "key"}, "no field 'key'"),
        (db, {"partition_key": "id"}, "not in a keyspace"),
    ]:
        with pytest.raises(HypercellError, match=cause):
            place.create_table("t", frame, **options)
    table = keyspace.create_table("t", frame, partition_key="id", types={"x": "set<int>"})
    assert (table.columns(), table.load_arrow(frame)) == ({"id": "bigint", "x": "set<int>"}, 1)
    assert keyspace.create_table("t", frame, partition_key="id", if_not_exists=True).count() == 1
    with pytest.raises(hypercell.AlreadyExists):
        keyspace.create_table("t", frame, partition_key="id")


def test_an_error_names_the_row_the_column_and_the_cause(create_typed):
    table = create_typed(PAIRS)
    for data, cause in [
        (
            {"k": [1, 1, 1], "c": [1, 2**40, 0.5]},
            r"row 2: .* the column 'c' \(int\): it is out of range; only the first row ",
        ),
        ({"k": [2, None, 2], "c": [1, 2, 2**40]}, "row 2: in the column 'k', which is in the primary key, .* null"),
        (
            {"k": [3, 4, 3], "c": [1, 1, 1]},
            r"row 3: an earlier row has the same primary key \(k = 3, c = 1\); give `keep",
        ),
        ({"k": [5], "v": ["a"]}, "no field is named 'c'"),
        ({"k": [5], "c": [1], "vv": ["a"]}, "has no column 'vv'; did you mean 'v'"),
        ({"k": [5], "c": [1], "v": ["a"], "V": ["b"]}, "two fields go to the column 'v'"),
    ]:
        with pytest.raises(HypercellError, match=cause):
            table.load_arrow(data)
    assert sorted(table.to_arrow(columns="k")["k"].to_pylist()) == [1, 2, 3, 4]


@pytest.mark.parametrize("convert", [dict, lambda data: pd.DataFrame(data, dtype=object)], ids=["dict", "pandas"])
def test_python_objects_that_arrow_would_refuse_or_cut_are_taken_one_by_one(keyspace, create_typed, convert):
    table = create_typed("(k int PRIMARY KEY, a inet, m map<int, blob>, n varint, t timestamp, u uuid)")
    rows = [
        (1, ip_address("::1"), {1: b"a"}, 2**70, date(2024, 1, 31), UUID(int=1)),
        (2, None, None, 1, NOON, None),
    ]
    table.load_arrow(convert(dict(zip(table.columns(), map(list, zip(*rows, strict=True)), strict=True))))
    rows[0] = (1, "::1", *rows[0][2:4], NOON.replace(hour=0), UUID(int=1))
    assert sorted(keyspace.cql("SELECT * FROM t")) == rows
    for column, cause in [
        ({"n": [1, "x"]}, "row 2: 'x' does not fit the column 'n'"),
        ({"t": [pd.Timestamp(0), pd.Timestamp(1)]}, "row 2: .* finer than a millisecond"),
    ]:
        with pytest.raises(HypercellError, match=cause):
            table.load_arrow(convert({"k": [1, 2], **column}))


@pytest.mark.parametrize(
    ("definition", "given", "expected"),
    [
        ("decimal", [Decimal("1.5"), Decimal("0.25"), 2], [Decimal("1.5"), Decimal("0.25"), Decimal(2)]),
        ("decimal", [Decimal("1E+2")], [Decimal("1E+2")]),
        ("list<decimal>", [[Decimal("1.5")], [Decimal("0.25")]], [[Decimal("1.5")], [Decimal("0.25")]]),
        ("list<timestamp>", [[date(1970, 1, 1), datetime(1970, 1, 1, 1)]], [[0, 3_600_000]]),
        (
            "map<text, timestamp>",
            [{"a": date(1970, 1, 1)}, {"a": datetime(1970, 1, 1, 1)}],
            [{"a": 0}, {"a": 3_600_000}],
        ),
        ("text", ["a", float("nan"), pd.NA], ["a", None, None]),
        ("text", [b"a", float("nan")], ["a", None]),
        ("timestamp", [datetime(1970, 1, 1), pd.NaT], [0, None]),
        ("duration", [pa.MonthDayNano((1, 2, 3))], [(1, 2, 3)]),
        ("duration", [pd.DateOffset(months=1, days=2, nanoseconds=3)], [(1, 2, 3)]),
        ("double", [1, float("inf"), pd.NA], [1.0, float("inf"), None]),
        ("list<timestamp>", [[pd.Timestamp(1)]], "finer than a millisecond"),
        ("list<text>", [["a", float("nan")]], "cannot hold null"),
        ("double", [1.5, True], "not a number"),
        ("decimal", [Decimal("Infinity")], "not a number"),
    ],
)
def test_arrow_changes_no_python_object_at_any_depth(definition, given, expected):
    table, series = table_of(f"(k int PRIMARY KEY, v {definition})"), pd.Series(given, dtype=object)
    type = table.by_name["v"].type
    for data in ({"v": given}, {"V": series}, {"v": series.to_numpy()}, series.to_frame("v")):
        array = pa.table(with_arrays(data, table)).column(0).combine_chunks()
        if isinstance(expected, str):
            with pytest.raises((ValueError, HypercellError), match=expected):
                serialized(array, type)
        else:
            assert serialized(array, type) == [None if v is None else values.from_python(type, v) for v in expected]


def test_the_rows_between_bad_ones_are_kept_whatever_the_kind_of_their_arrays():
    table, letters = (
        table_of("(k tinyint PRIMARY KEY, a text, b text, c text, d list<text>, e uuid, f int)"),
        [*"aabbc"],
    )
    texts = pa.array(letters, pa.string_view())
    data = {
        "k": [1, 300, 3, 300, 5],
        "a": texts,
        "b": pa.DictionaryArray.from_arrays(pa.arange(0, 5), texts),
        "c": pa.RunEndEncodedArray.from_arrays([2, 4, 5], [*"abc"]),
        "d": pa.array([[each] for each in letters], pa.list_view(pa.string_view())),
        "e": pa.array([UUID(int=n).bytes for n in range(5)], pa.uuid()),
        "f": pa.nulls(5),
    }

    def packed(batches):
        loader = row_loader.RowLoader(table, LoadSpec(), Findings(), skips_bad=True)
        return [*loader.pack(Input(batches[0].schema, numbered(batches)))]

    batch = pa.record_batch(data)
    assert packed([batch]) == packed([batch[0:1], batch[2:3], batch[4:5]]) != []


def test_decimals_in_the_index_of_a_frame_keep_their_scales(create_typed):
    table, keys = create_typed("(k decimal PRIMARY KEY, v int)"), pd.Index([Decimal("1.5"), Decimal("0.25")], name="k")
    table.load_arrow(pd.DataFrame({"v": [1, 2]}, keys))
    assert sorted(table.to_arrow(types={"k": "string"})["k"].to_pylist()) == ["0.25", "1.5"]


def test_dicts_with_many_different_keys_take_memory_in_proportion():
    table, dicts = table_of("(k int PRIMARY KEY, v map<text, int>)"), [{f"key {n}": n} for n in range(2000)]
    type, array = table.by_name["v"].type, with_arrays({"v": dicts}, table)["v"]
    assert array.nbytes < 100 * len(dicts)
    assert serialized(array, type) == [values.from_python(type, each) for each in dicts]


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view()])
def test_a_slice_of_an_encoded_array_is_decoded_without_the_rest(kind):
    texts = [None if n % 7 == 0 else f"text number {n}" * (n % 3) for n in range(20_000)]
    distinct, pool = pa.array(texts, kind)[1:], pa.proxy_memory_pool(usual := pa.default_memory_pool())
    runs = pa.RunEndEncodedArray.from_arrays(pa.arange(2, 40_000, 2), distinct)
    coded = pa.DictionaryArray.from_arrays(pa.array([n // 2 for n in range(39_998)]), distinct)
    pa.set_memory_pool(pool)
    try:
        for array in (runs, coded):
            for start, end in [(0, 3), (11, 11), (10_001, 10_030), (39_990, 39_998), (39_998, 39_998)]:
                assert decoded(array[start:end]).to_pylist() == [texts[1 + n // 2] for n in range(start, end)]
    finally:
        pa.set_memory_pool(usual)
    assert pool.max_memory() < 10_000


@pytest.mark.parametrize("kinds", ["v int", "v int, s list<int> STATIC, l list<int>", "v counter"])
def test_with_keep_last_the_last_row_wins_whatever_its_values(create_typed, monkeypatch, kinds):
    monkeypatch.setattr(row_loader, "CALL_BYTES", 3000)
    monkeypatch.setattr(row_loader, "MAX_KNOWN_KEYS", 40)
    table, rng, model = create_typed(f"(k int, c int, {kinds}, PRIMARY KEY (k, c))"), random.Random(1), {}
    for _ in range(2):
        rows = [{"k": rng.randrange(8), "c": rng.randrange(8), "v": rng.randrange(-9, 9)} for _ in range(400)]
        for row in rows:
            row |= {name: rng.choice([None, [1], [2, 1]]) for name in "sl" if name in table_names(kinds)}
            model[row["k"], row["c"]] = row
        statics = {row["k"]: {"s": row["s"]} for row in rows if "s" in row}
        batches = pa.Table.from_pylist(rows).to_batches(50)
        assert table.load_arrow(pa.Table.from_batches(batches), keep_last=True) == 400
        found = {(row["k"], row["c"]): row for row in table.to_arrow().to_pylist()}
        assert found == {key: row | statics.get(key[0], {}) for key, row in model.items()}


def table_names(kinds):
    return [definition.split()[0] for definition in kinds.split(", ")]


def test_keys_repeat_as_cql_compares_them_and_a_partition_has_one_static_value(create_typed):
    table = create_typed("(k int, c decimal, s int STATIC, PRIMARY KEY (k, c))")
    with pytest.raises(HypercellError, match="row 2: an earlier row has the same primary key"):
        table.load_arrow({"k": [1, 1], "c": ["1.50", "1.5"]})
    with pytest.raises(HypercellError, match="row 3: in the column 's', which is static"):
        table.load_arrow({"k": [2, 2, 2], "c": [1, 2, 3], "s": [7, 7, 8]})
    assert str(table.to_arrow(where="k = 1")["c"][0]) == "1.50"


def test_a_null_deletes_a_missing_field_is_kept_and_rows_get_the_tables_ttl(keyspace, create_typed):
    table = create_typed("(k int PRIMARY KEY, a text, b text) WITH default_time_to_live = 1000")
    keyspace.cql("INSERT INTO t (k, a, b) VALUES (1, 'a', 'b') USING TTL 0")
    table.load_arrow({"k": [1, 2], "a": [None, "new"]})
    assert keyspace.cql("SELECT a, b, ttl(b) FROM t WHERE k = 1").one() == (None, "b", None)
    assert 900 < keyspace.cql("SELECT ttl(a) FROM t WHERE k = 2").one()[0] <= 1000
    keyspace.cql("ALTER TABLE t ADD c int")
    table.load_arrow({"k": [1], "c": [3]})
    assert table.to_arrow(where="k = 1").to_pylist() == [{"k": 1, "a": None, "b": "b", "c": 3}]


def test_reads_of_many_pages_and_spans_give_what_a_select_does(keyspace, create_typed, monkeypatch):
    monkeypatch.setattr(typed_scan, "PAGE_ROWS", 70)
    table = create_typed(PAIRS)
    table.load_arrow({"k": [n % 50 for n in range(1000)], "c": range(1000), "v": [str(n % 7) for n in range(1000)]})
    for where, parameters in [
        ("", ()),
        ("v = ? -- why", ["3"]),
        ("k IN (9, 3) AND c > :c", {"c": 90}),
        ("token(k) > 0", ()),
    ]:
        clause = f"WHERE {where}\n" if where else ""
        expected = keyspace.cql(f"SELECT v, c FROM t {clause} ALLOW FILTERING", parameters).to_arrow()
        options = {"where": where, "parameters": parameters}
        assert table.to_arrow(columns=["v", "c"], **options) == expected
        assert table.scan_arrow(columns=["v", "c"], **options).read_all().sort_by("c") == expected.sort_by("c")
        assert table.count(**options) == len(expected) > 0
    for options in ({"columns": ["x"]}, {"where": "x = 1"}, {"where": "k = ?"}, {"where": "c > 1 LIMIT 5"}):
        with pytest.raises(InvalidRequest):
            table.scan_arrow(**options)
    keyspace.cql("DROP TABLE t")
    with pytest.raises(HypercellError, match="there is no typed table"):
        table.count()


async def test_asyncio(small_cluster, keyspace, tmp_path):
    async with hypercell.connect_async(dir=small_cluster.dir, namespace=keyspace.path) as db:
        data = pa.table({"k": [1], "v": ["a"]})
        await db.create_table("t", data, partition_key="k")
        table = await db.table("t")
        assert await asyncio.gather(table.load_arrow(data), table.load_arrow(data)) == [1, 1]
        assert await table.to_file(tmp_path / "t.csv") == await table.load_file(tmp_path / "t.csv") == 1
        assert await table.to_arrow() == pa.Table.from_batches([batch async for batch in table.scan_arrow()]) == data


@pytest.mark.long
def test_the_flights_go_from_parquet_into_a_table_and_back_into_pandas_equal(keyspace, tmp_path):
    if not (TOOLS / "flights.tsv").exists():
        pytest.skip("flights.tsv is not there; run examples/fetch_flights.py")
    pq.write_table(source := flights.typed_flights(TOOLS / "flights.tsv"), file := tmp_path / "flights.parquet")
    table = keyspace.create_table("flights", file, **flights.TYPED_KEY)
    assert table.load_file(file) == table.count() == 336_776
    back = table.to_arrow(columns=source.column_names)
    assert (back.schema, back["dep_delay"].null_count) == (source.schema, 8255)
    frames = (
        frame.sort_values(flights.TYPED_ORDER, ignore_index=True) for frame in (back.to_pandas(), pd.read_parquet(file))
    )
    pd.testing.assert_frame_equal(*frames, check_exact=True)
