"""Files as Excel, pandas, Spark, DuckDB and PostgreSQL write them, loaded into a table whose one family is `p`."""

import io
import re
import uuid
from datetime import datetime, time, timedelta

import duckdb
import pandas
import polars
import pyarrow as pa
import pytest

from hypercell.bulk.conversions import from_bytes
from hypercell.bulk.readers import batches
from hypercell.model.errors import HypercellError
from tests.support import loading
from tests.support.loading import arrow, encoded, load_file, load_frame, parquet
from tests.support.zones import time_zone

NAMES = [("1", "p:First Name", "Ann"), ("1", "p:Last Name", "Lee"), ("2", "p:First Name", "Bob")]
PLAIN = b"id,First Name,Last Name\n1,Ann,Lee\n2,Bob,\n"


def load(content, options="", name="data", families=("p",)):
    return loading.load(content, options, name, families=families)


def cells(*arguments, **options):
    loaded = load(*arguments, **options)
    assert (loaded.message, loaded.failed) == ("", False)
    return loaded.cells


def refusal(*arguments, **options):
    loaded = load(*arguments, **options)
    assert (loaded.cells, loaded.failed) == ([], True)
    return loaded.message


@pytest.mark.parametrize("options", ["", "IGNORE_UNKNOWN_COLUMNS"])
@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.replace(b",", b"\t"),
        parquet(pa.table({"id": ["1", "2"], "First Name": ["Ann", "Bob"], "Last Name": ["Lee", None]})),
        b'{"id":1,"First Name":"Ann","Last Name":"Lee"}\n{"id":2,"First Name":"Bob"}\n',
    ],
    ids=["CSV", "TSV", "Parquet", "JSON Lines"],
)
def test_plain_names_are_qualifiers_of_the_only_family_or_of_the_one_given(content, options):
    assert cells(content, options) == encoded(NAMES)
    assert cells(content, f"{options} FAMILY = p", families=["o", "p"]) == encoded(NAMES)
    expected = "nothing of it was stored" if options else "give FAMILY"
    assert expected in refusal(content, options, families=["o", "p"])


def test_the_load_says_which_fields_became_the_key():
    for options, key in (("", "id"), ("ROW_KEY_COLUMN = 'last name' + id", "Last Name + id")):
        (file := load_file(PLAIN, options, families=["p"])).open()
        assert file.key == key


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            b"id\tp:path\n1\tC:\\new\\table\\0x\n2\t\\\\srv\\share\n",
            [("1", "p:path", r"C:\new\table\0x"), ("2", "p:path", r"\\srv\share")],
        ),
        (
            b'id\tp:name\r\n1\t"Lee, Ann"\r\n2\t"say ""hi"""\r\n',
            [("1", "p:name", "Lee, Ann"), ("2", "p:name", 'say "hi"')],
        ),
        (b'id,a,b,c,d,e,f\n3,"NULL","",NULL,,\\N,NA\n', [("3", "p:a", "NULL"), ("3", "p:b", ""), ("3", "p:f", "NA")]),
        (
            b"id,a,b\n007,1.50,12345678901234567890123\n",
            [("007", "p:a", "1.50"), ("007", "p:b", "12345678901234567890123")],
        ),
        (
            b'id,"Net\nprice",Time (hh:mm)\r\n1,"a\r\nb",9\r\n',
            [("1", "p:Net\nprice", "a\r\nb"), ("1", "p:Time (hh:mm)", "9")],
        ),
        (b"id;price\n1;1,5\n2;2,5\n", [("1", "p:price", "1,5"), ("2", "p:price", "2,5")]),
        (b"film,genres\nUp,a|b\nIt,c|d\n", [("Up", "p:genres", "a|b"), ("It", "p:genres", "c|d")]),
        (b"country,2023,2024\nNO,1,2\n", [("NO", "p:2023", "1"), ("NO", "p:2024", "2")]),
        (b",name,age\n0,Ann,3\n", [("0", "p:age", "3"), ("0", "p:name", "Ann")]),
        (b"id\tkind\tn\n1\tp\t3\n", [("1", "p:kind", "p"), ("1", "p:n", "3")]),
        (b"name,kind\nann,p\n", [("ann", "p:kind", "p")]),
        (b"id,O,P\n1,2,3\n", [("1", "p:O", "2"), ("1", "p:P", "3")]),
        (b'"id","a",""\n"1","x",""\n"","",""\n', [("1", "p:a", "x")]),
    ],
    ids=[
        *("Windows paths", "Excel's TSV", "nulls", "numbers", "line breaks", "decimal commas", "bars in values"),
        *("years", "pandas", "a value like a family", "and no id", "a name like a family", "all quoted"),
    ],
)
def test_text_is_stored_as_it_was_meant(content, expected):
    assert cells(content) == encoded(expected)


def test_another_encoding_is_refused_with_its_line_until_it_is_named():
    content = 'id;p:name\r\n1;Ann\r\n2;"Müller; Café"\r\n'.encode("cp1252")
    assert refusal(content).startswith("line 3 is not UTF-8, from '\\\\xfcller; Caf")
    assert "give the file's ENCODING" in refusal(content)
    assert cells(content, "ENCODING = 'windows-1252'")[1] == (b"2", b"p:name", "Müller; Café".encode())


@pytest.mark.parametrize(("mark", "separator"), [("", ","), ("", "\t"), ("#", "\t")])
def test_hundreds_of_columns(mark, separator):
    names = [f"p:c{number:03}" for number in range(300)]
    content = f"{mark}{separator.join(['id', *names])}\n{separator.join(['r', *names])}\n"
    assert cells(content.encode()) == encoded(("r", name, name) for name in names)


def test_a_field_of_megabytes_with_many_lines():
    value = b'a "line", of text\r\n' * 150_000
    loaded = load(b'id,text\n1,"%b"\nbad\n2,v\n' % value.replace(b'"', b'""'))
    assert loaded.cells == [(b"1", b"p:text", value), (b"2", b"p:text", b"v")]
    assert "line 150003: it has 1 field, and the header has 2" in loaded.message


@pytest.mark.parametrize(
    "above", [b"Staff, by name\n\n", b"Exported by,Ann\nRows,2\n", b"Person,,Family\n", b"Staff,,\n,,\n", b"sep=,\n"]
)
def test_what_stands_above_the_header_is_skipped_with_a_warning(above):
    line = above.count(b"\n") + 1
    assert load(above + PLAIN) == (encoded(NAMES), f"line {line} is the header; the text above it was skipped", False)
    assert cells(above + PLAIN, f"HEADER_LINE = {line}") == encoded(NAMES)


@pytest.mark.parametrize(
    ("content", "cause", "options", "first"),
    [
        (b"Exported by,Ann\nsku,a,b\n1,2,3\n", "give HEADER_LINE = 2", "HEADER_LINE = 2", ("1", "p:a", "2")),
        (b"ann,Oslo,30\nbob,Rome,4\n", "line 1 looks like a record", "HEADER_LINE = 1", ("bob", "p:30", "4")),
        (b"Sales, March\nid,a\n1,2\n", "could be the header or a title", "HEADER_LINE = 2", ("1", "p:a", "2")),
        (b"Sales, March\n\nsku,a\n1,2\n", "or HEADER_LINE = 3", "HEADER_LINE = 3", ("1", "p:a", "2")),
        (b"name,id\nAnn,1\n", "give ROW_KEY_COLUMN = 'id' or", "ROW_KEY_COLUMN = 'id'", ("1", "p:name", "Ann")),
        (b"p:name,sku\nAnn,1\n", "give ROW_KEY_COLUMN = 'sku' or", "ROW_KEY_COLUMN = sku", ("1", "p:name", "Ann")),
        (b"id,p:a,q:b\n1,2,3\n", "give IGNORE_UNKNOWN_COLUMNS", "IGNORE_UNKNOWN_COLUMNS", ("1", "p:a", "2")),
        (b"row,column,value,by\nr,p:a,v,x\n", "no place for 'by'", "IGNORE_UNKNOWN_COLUMNS", ("r", "p:a", "v")),
        (b"a\tx\t1\nb\tx\t2\n", "if it is a header, give HEADER_LINE = 1", "HEADER_LINE = 1", ("b", "p:1", "2")),
    ],
)
def test_a_doubtful_header_is_refused_with_the_option_that_loads_it(content, cause, options, first):
    assert cause in refusal(content)
    assert cells(content, options)[:1] == encoded([first])


@pytest.mark.parametrize("options", ["", "FAMILY = p"])
@pytest.mark.parametrize(
    ("first", "second"),
    [("30", ""), ("Oslo", "Oslo"), ("a@x.org", "bo@y.com"), ("$5.00", "$16.50"), ("2020", "1999"), ("A-1", "BC-20")],
)
def test_a_first_record_is_not_taken_for_a_header_if_a_value_gives_it_away(first, second, options):
    content = f"ann,red,{first}\nbob,blue,{second}\n".encode()
    assert f"line 1 looks like a record, since it has '{first}'" in refusal(content, options)


def test_a_byte_order_mark_outranks_the_encoding_that_is_given():
    assert cells("id,a\n1,é\n".encode("utf-8-sig"), "ENCODING = 'windows-1252'") == encoded([("1", "p:a", "é")])


@pytest.mark.parametrize("count", [b"20240131", b"202401310930", b"20240131093005"])
def test_a_date_with_no_separators_is_not_taken_for_nanoseconds(count):
    assert "a date with no separators" in refusal(b"id,ts,a\n1,%b,v\n" % count, "TIMESTAMP_COLUMN = ts")


def test_the_first_field_is_a_doubtful_key_if_it_is_the_time_or_repeats():
    content = b"at,host,cpu\n2024-01-31,h1,1\n2024-01-31,h2,2\n"
    assert "give ROW_KEY_COLUMN = 'host' or ROW_KEY_COLUMN = 'at'" in refusal(content, "TIMESTAMP_COLUMN = at")
    assert "the first field, at, became the row key, and records that share it" in load(content).message
    assert len(cells(content, "ROW_KEY_COLUMN = at")) == 4


def test_files_that_were_joined_have_their_header_again():
    content = b"\xef\xbb\xbf" + PLAIN.replace(b"Last", "Läst".encode())
    assert cells(content + content + b"id,,x\n") == [*cells(content) * 2, (b"id", "p:Läst Name".encode(), b"x")]


def test_a_quote_that_spark_escapes_with_a_backslash_is_named_as_such():
    assert "a backslash does not escape a quote" in refusal(b'id,a\n1,"say \\"hi\\" now"\n')


def test_two_fields_may_not_share_a_column():
    assert "2 fields named 'a'" in refusal(b"id,a,a\n1,2,3\n")
    assert "2 fields stand for the column 'p:a'" in refusal(b"id,a,p:a\n1,2,3\n")


def test_another_letter_case_an_extra_column_and_the_key_not_first():
    assert load(b"ID,P:Name\n1,Ann\n") == (
        [(b"1", b"p:Name", b"Ann")],
        "the field 'P:Name' was stored as 'p:Name'",
        False,
    )
    assert load(b"ID,Price\n1,2\n", families=["name", "price"]).cells == [(b"1", b"price", b"2")]
    assert cells(b"id,p:a,extra\n1,2,3\n") == encoded([("1", "p:a", "2"), ("1", "p:extra", "3")])
    assert cells(b"id,p:a,extra\n1,2,3\n", "IGNORE_UNKNOWN_COLUMNS") == encoded([("1", "p:a", "2")])
    assert cells(b"p:a,id\n2,1\n") == encoded([("1", "p:a", "2")])
    assert load(b",id,a\n0,1,2\n")[:2] == (
        encoded([("1", "p:a", "2")]),
        "the data frame's index has no name, so it was not stored",
    )


def test_seconds_are_refused_until_their_unit_is_given():
    content = b"id,cpu,ts\nh1,0.5,1798678000\n"
    assert "line 2: bad timestamp '1798678000'" in refusal(content, "TIMESTAMP_COLUMN = ts")
    expected = [(b"h1", b"p:cpu", b"0.5", 1_798_678_000 * 10**9)]
    assert cells(content, "TIMESTAMP_COLUMN = ts TIMESTAMP_UNIT = s") == expected
    frame = {"row": ["h1"], "cpu": [0.5], "ts": [1_798_678_000]}
    with pytest.raises(HypercellError, match=r"record 1: bad timestamp .* give `timestamp_unit`"):
        load_frame(frame, ["p"], timestamp="ts")
    assert load_frame(frame, ["p"], timestamp="ts", timestamp_unit="s") == expected


@pytest.mark.parametrize("header", [b"#id\tts\tp\n", b"id\tts\tp\n"])
@pytest.mark.parametrize(
    ("text", "hour"),
    [(b"02:00:00+02:00", 0), (b"02:00:00 PM", 19), (b"02:00:00Z", 2), (b"02:00:00 UTC", 2), (b"02:00:00", 7)],
)
def test_a_zone_or_pm_after_a_time_counts(header, text, hour):
    with time_zone("America/New_York"):
        for between in (b" ", b"T"):
            loaded = cells(header + b"r\t1970-01-01%b%b\tv\n" % (between, text), "TIMESTAMP_COLUMN = ts")
            assert loaded == [(b"r", b"p", b"v", hour * 3600 * 10**9)]


def test_a_local_time_that_occurs_twice_is_refused():
    with time_zone("America/New_York"):
        assert "line 1: bad timestamp '2024-11-03 01:30:00': that local time occurs twice" in refusal(
            b"2024-11-03 01:30:00\tr\tp\tv\n"
        )


def test_int96_is_an_instant_of_any_year():
    times = [datetime(9999, 12, 31), datetime(1, 1, 1), None]
    content = parquet(
        pa.table({"id": [*"abc"], "seen": [datetime(2024, 7, 1, 12)] * 3, "until": times, "all": [times, None, None]}),
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    with time_zone("America/New_York"):
        loaded = cells(content, "TIMESTAMP_COLUMN = seen")
    far, early = "9999-12-31 00:00:00.000000Z", "0001-01-01 00:00:00.000000Z"
    expected = [("a", "p:all", f'["{far}","{early}",null]'), ("a", "p:until", far), ("b", "p:until", early)]
    assert loaded == encoded((*cell, 1_719_835_200 * 10**9) for cell in expected)


def test_int96_keeps_its_nanoseconds():
    times = pa.array([1_700_000_000_123_456_789, -999, 5000], pa.timestamp("ns"))
    content = parquet(pa.table({"id": [*"abc"], "seen": times, "p": times}), use_deprecated_int96_timestamps=True)
    assert [cell[2:] for cell in cells(content, "TIMESTAMP_COLUMN = seen")] == [
        (b"2023-11-14 22:13:20.123456789Z", 1_700_000_000_123_456_789),
        (b"1969-12-31 23:59:59.999999001Z", -999),
        (b"1970-01-01 00:00:00.000005Z", 5000),
    ]


def test_int96_keeps_its_nanoseconds_inside_lists_structs_and_maps(monkeypatch):
    monkeypatch.setattr(batches, "MAX_SLICE_RECORDS", 2)
    ns, counts = pa.timestamp("ns"), [1, None, 3, 4, 5]
    kind = pa.struct(
        [("list", pa.list_(ns)), ("map", pa.map_(pa.string(), ns)), ("pair", pa.list_(ns, 2)), ("one", ns)]
    )
    values = [{"list": n and [n] * n, "map": n and [("k", n)], "pair": [n, 7], "one": n} for n in counts] + [None]
    table = pa.table({"row": [*"abcdef"], "p": pa.array(values, kind)})
    found = cells(parquet(table, use_deprecated_int96_timestamps=True))
    assert found == [(*cell[:2], re.sub(rb'(:00\.\d+)"', rb'\1Z"', cell[2])) for cell in load_frame(table, ["p"])]
    assert b'"list":["1970-01-01 00:00:00.000000001Z"]' in found[0][2]


def test_floats_that_were_integers():
    table = pa.table({"id": [12345678901.0, 7.0], "ms": [1_700_000_000_000.0, 0.5]})
    assert cells(parquet(table)) == encoded([("12345678901", "p:ms", "1700000000000"), ("7", "p:ms", "0.5")])


def test_uuids_are_their_text():
    ids = [uuid.UUID(int=number << 64) for number in range(200)]
    table = pa.table({"id": pa.array([each.bytes for each in ids], pa.uuid()), "n": range(200)})
    assert cells(parquet(table, store_schema=False)) == encoded((str(id), "p:n", str(n)) for n, id in enumerate(ids))


def test_durations_and_times_come_back_in_any_unit_that_holds_them():
    (_, _, at), (_, _, took) = cells(
        parquet(pa.table({"id": ["r"], "took": [timedelta(seconds=90)], "at": [time(1, 2, 3)]}))
    )
    assert (took, at) == (b"PT90S", b"01:02:03.000000")
    for unit, clock in (("s", pa.time32), ("ms", pa.time32), ("us", pa.time64), ("ns", pa.time64)):
        assert from_bytes(pa.array([took]), pa.duration(unit)).to_pylist() == [timedelta(seconds=90)]
        assert from_bytes(pa.array([at]), clock(unit)).to_pylist() == [time(1, 2, 3)]


def test_lists_and_structs_are_json():
    table = pa.table({"id": ["1"], "tags": [["x", 'y"\n']], "addr": [{"city": "Tromsø", "zip": None, "at": [0.5]}]})
    assert cells(parquet(table)) == encoded(
        [("1", "p:addr", '{"city":"Tromsø","zip":null,"at":[0.5]}'), ("1", "p:tags", r'["x","y\"\n"]')]
    )


@pytest.mark.parametrize(
    ("index", "keys"),
    [
        (pandas.Index(["k1", "k2"], name="id"), ["k1", "k2"]),
        (pandas.Index(["k1", "k2"]), ["k1", "k2"]),
        (pandas.RangeIndex(5, 9, 2, name="number"), ["5", "7"]),
        (pandas.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["x", "y"]), ["a 1", "a 2"]),
    ],
    ids=["named", "of strings", "a named range", "two levels"],
)
def test_the_index_of_a_frame_is_its_key(index, keys):
    frame = pandas.DataFrame({"p:city": ["Oslo", "Oslo"]}, index=index)
    expected = encoded((key, "p:city", "Oslo") for key in keys)
    assert cells(frame.to_parquet()) == cells(arrow(pa.Table.from_pandas(frame))) == expected
    assert load_frame(frame, ["p"]) == load_frame(pa.Table.from_pandas(frame), ["p"]) == expected


def test_the_numbers_that_a_filter_leaves_as_an_index_are_dropped():
    frame = pandas.DataFrame({"sku": [*"abcd"], "n": range(4)}).iloc[[0, 1, 3]]
    assert [cell[:2] for cell in cells(frame.to_parquet())] == encoded((key, "p:n") for key in "abd")


def test_a_type_with_no_text_is_refused_by_name(tmp_path):
    periods = pandas.DataFrame({"id": ["a"], "month": pandas.period_range("2024-01", periods=1, freq="M")})
    assert "the field 'month' has the type extension<pandas.period" in refusal(periods.to_parquet())
    for value, cause in [
        ("INTERVAL 3 DAY", "the field 'x' has the type Parquet INTERVAL"),
        ("[INTERVAL 3 DAY]", "the field 'x' has the type Parquet INTERVAL"),
        ("1::VARIANT", "the field 'x' has the type Parquet VARIANT"),
        ("'infinity'::DATE", "record number 1: the field 'x' cannot be stored: it is outside the years 0000 to 9999"),
    ]:
        duckdb.sql(f"SELECT 'a' AS id, {value} AS x").to_parquet(str(tmp_path / "a"))
        assert cause in refusal((tmp_path / "a").read_bytes())


def test_what_duckdb_and_polars_write_gives_the_cells_of_their_frames(tmp_path):
    relation = duckdb.sql(
        "SELECT 'a' AS row, 1.50::DECIMAL(9, 2) AS d, MAP {1: [true]} AS m, "
        "'x'::ENUM('x') AS e, DATE '2024-01-31' AS day"
    )
    expected = encoded(
        [("a", "p:d", "1.50"), ("a", "p:day", "2024-01-31"), ("a", "p:e", "x"), ("a", "p:m", '{"1":[true]}')]
    )
    relation.to_parquet(str(tmp_path / "a"))
    assert cells((tmp_path / "a").read_bytes()) == load_frame(relation, ["p"]) == expected
    frame = polars.DataFrame(
        {"row": ["a"], "l": [["x", None]], "s": [{"c": "y"}]}, {"row": polars.Categorical, "l": None, "s": None}
    )
    for write in (frame.write_parquet, frame.write_ipc, frame.write_ndjson):
        write(sink := io.BytesIO())
        assert (
            cells(sink.getvalue())
            == load_frame(frame, ["p"])
            == encoded([("a", "p:l", '["x",null]'), ("a", "p:s", '{"c":"y"}')])
        )


def test_a_value_that_parquet_stores_once_is_not_expanded_all_at_once(monkeypatch):
    monkeypatch.setattr(batches, "SLICE_BYTES", 100_000)
    table = pa.table({"id": range(100), "p": ["x" * 50_000] * 100})
    before = pa.total_allocated_bytes()
    file = load_file(parquet(table), families=["p"])
    assert max(pa.total_allocated_bytes() - before for _ in file.open()) < table.nbytes / 4
