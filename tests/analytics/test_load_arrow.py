import datetime
import decimal
import random

import duckdb
import pandas
import polars
import pyarrow as pa
import pytest

from hypercell import HypercellError


def test_a_stream_copies_a_table_with_its_versions_and_counters(create):
    source, copy, rng = create("source"), create("copied"), random.Random(2)
    with source.batch() as batch:
        for _ in range(2000):
            row, qualifier = (bytes(rng.choices(b"az \\\t\n:\xfe", k=k)) for k in (2, rng.randint(0, 1)))
            value = rng.choice([b"", b"NULL", b" ", b"\\n", rng.randbytes(9)])
            batch.put(row, {b"f:" + qualifier: value}, timestamp=rng.randint(-5, 5))
            batch.increment(row, "n:hits", rng.randint(-9, 9))
    for _ in range(2):  # a counter is set, so a repeat changes nothing
        assert copy.load_arrow(source.scan_arrow()) == len(source.to_arrow())
        assert copy.to_arrow() == source.to_arrow()


def test_a_copy_that_would_hide_the_latest_version_is_refused(create):
    source, copy = create("source"), create("copied")
    source.put("r", {"f": "active"}, timestamp=1)
    source.put("r", {"f": "banned"}, timestamp=2)
    for lossy in (source.to_arrow().drop_columns("timestamp"), source.scan_arrow(types={"timestamp": "timestamp[s]"})):
        with pytest.raises(HypercellError, match="record 2: it is an older version of the cell before it"):
            copy.load_arrow(lossy)
    assert copy.get("r") == {}
    copy.load_arrow(source.to_arrow(versions=1).drop_columns("timestamp"))
    assert copy.get("r") == {"f": b"banned"}


def test_nested_and_other_types_come_back_through_types(table):
    data = pa.table(
        {
            "row": [b"a", b"z"],
            "f:id": pa.array([bytes(range(16)), None], pa.uuid()),
            "f:tags": [[{"n": 1}], []],
            "f:took": [None, datetime.timedelta(seconds=-1.5)],
        }
    )
    table.load_arrow(data)
    assert (
        table.to_arrow(wide=True, types={field.name: field.type for field in data.schema}).to_pydict()
        == data.to_pydict()
    )
    with pytest.raises(HypercellError, match=r"in the row 'z', 'f:took' is '-PT1.5S', which is no duration\[s\]"):
        table.to_arrow(wide=True, types={"f:took": "duration[s]"})


def test_a_warning_is_a_python_warning_at_the_call(db, table, tmp_path):
    (tmp_path / "a.csv").write_text("A title\nid,f\nr,v\n")
    calls = {
        "line 2 is the header": lambda: db.execute(f"LOAD DATA INFILE '{tmp_path}/a.csv' INTO TABLE t"),
        "line 2 is the": lambda: db.execute(f"LOAD DATA INFILE '{tmp_path}/a.csv' INTO FILE '{tmp_path}/b'"),
        "'F:a' was stored as 'f:a'": lambda: table.load_arrow({"row": ["r"], "F:a": [1]}),
    }
    for text, call in calls.items():
        with pytest.warns(UserWarning, match=text) as caught:
            call()
        assert caught[0].filename == __file__


def test_increments(table):
    for _ in range(2):
        table.load_arrow({"row": ["a", "a"], "n:hits": [2, 3], "f": ["x", "y"]}, increment=True)
    assert table.get("a") == {"f": b"y", "n:hits": b"10"}


FRAMES = {
    "pandas": lambda data: pandas.DataFrame(data, index=[5, 3]),
    "pandas index": lambda data: pandas.DataFrame(data).set_index("id"),
    "polars": lambda data: polars.DataFrame(data, schema_overrides={"city": polars.Categorical}),
    "duckdb": lambda data: duckdb.from_arrow(pa.table(data)),
    "batch": pa.record_batch,
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_data_frames(table, frame):
    data = {"city": ["Oslo", None], "id": ["a", "z"], "age": [None, 40], "g:note": ["", "NULL"]}
    assert table.load_arrow(frame(data), key="id", family="f") == 4
    assert dict(table.scan()) == {b"a": {"f:city": b"Oslo", "g:note": b""}, b"z": {"f:age": b"40", "g:note": b"NULL"}}


def test_a_frame_with_a_range_for_its_index_and_gaps_in_its_integers(table):
    numbers = {"f": [1_700_000_000_000, None, -3], "n": [None, 12_345_678_901_234, 1], "g": [0.5, 1e21, float("inf")]}
    table.load_arrow(pandas.DataFrame(numbers).rename_axis("row"))
    assert dict(table.scan()) == {
        b"0": {"f": b"1700000000000", "g": b"0.5"},
        b"1": {"g": b"1e+21", "n": b"12345678901234"},
        b"2": {"f": b"-3", "g": b"inf", "n": b"1"},
    }


def test_values_become_text(table):
    day = datetime.datetime(2024, 1, 31, tzinfo=datetime.UTC)
    data = {"row": [7], "at": [day], "yes": [True], "day": [day.date()], "sum": [decimal.Decimal("1.50")], "x": [0.1]}
    table.load_arrow(data, family="f", timestamp="at")
    assert table.get("7") == {"f:yes": b"true", "f:day": b"2024-01-31", "f:sum": b"1.50", "f:x": b"0.1"}
    assert {cell.timestamp for cell in table.cells()} == {int(day.timestamp()) * 10**9}


def test_the_long_form_in_any_order_skips_null_values(table):
    assert table.load_arrow({"value": ["v", None], "column": ["f:a", "f:b"], "row": ["r", "r"]}) == 1
    assert table.load_arrow(table.to_arrow(prefix="none")) == 0
    assert table.get("r") == {"f:a": b"v"}


def test_hundreds_of_columns(table):
    data = pa.table({"row": [b"a", b"z"], **{f"f:{n:03}": [b"%d" % n, None if n % 2 else b""] for n in range(600)}})
    assert table.load_arrow(data) == 900
    assert table.to_arrow(wide=True).to_pydict() == data.to_pydict()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ((None, "f", "v"), "the row key is empty"),
        (("a\0", "f", "v"), "contains a NUL"),
        (("a", None, "v"), "the column is empty"),
        (("a", "x:q", "v"), "unknown column family 'x'"),
        (("a", "n", "many"), "a counter takes"),
    ],
)
def test_a_bad_record_is_named_and_so_is_what_was_loaded(table, bad, message):
    def batch(*records):
        return pa.record_batch([pa.array(each, pa.string()) for each in zip(*records, strict=True)], NAMES)

    data = pa.Table.from_batches([batch(("a", "f", "1"), ("b", "f", "2")), batch(("c", "f", "3"), bad)])
    with pytest.raises(HypercellError, match=f"record 4: .*{message}.*only the first 2 records were loaded"):
        table.load_arrow(data)
    assert [row for row, _ in table.scan()] == [b"a", b"b"]


NAMES = ["row", "column", "value"]


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        ([1], {}, TypeError, "not list"),
        ({"id": ["a"], "f": [1]}, {}, ValueError, "no field 'row'; give `key` as one of id, f"),
        ({"row": ["a"], "f": [1]}, {"timestamp": "at"}, ValueError, "no field 'at'"),
        ({"row": [""], "f": [" "]}, {}, HypercellError, "record 1: the row key is empty"),
        ({"row": ["a"]}, {}, ValueError, "no field to store"),
        ({"row": ["a"], "age": [1]}, {}, HypercellError, "unknown column family 'age'.*give `family`"),
        ({"row": ["a"], "f": [pa.MonthDayNano([1, 0, 0])]}, {}, TypeError, "'f' has the type month_day_nano_interval"),
        ({"row": ["a"], "f": [1]}, {"timestamp_unit": "days"}, ValueError, "timestamp_unit is 's'"),
        (pa.table([["a"], [1], [2]], ["row", "f", "f"]), {}, ValueError, "2 fields named 'f'"),
        ({"row": ["a"], "f": [1]}, {"keys": "row"}, TypeError, "unknown option 'keys'"),
    ],
)
def test_data_that_does_not_fit(table, data, options, error, message):
    with pytest.raises(error, match=message):
        table.load_arrow(data, **options)
    assert not list(table.scan())
