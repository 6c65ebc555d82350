import csv
import gzip
import io
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hypercell.bulk.files import LocalFiles
from hypercell.bulk.readers import batches
from tests.support.loading import arrow, load, parquet
from tests.support.zones import time_zone


def stream(table):
    return arrow(table, pa.ipc.new_stream)


each_format = pytest.mark.parametrize("written", [parquet, arrow, stream])


@each_format
def test_values_of_each_type_become_text_and_only_a_null_makes_no_cell(written):
    columns = {
        "text": (["NULL", ""], b"NULL", b""),
        "bytes": ([b"\0\xff\\n", None], b"\0\xff\\n", None),
        "integer": ([-7, None], b"-7", None),
        "float": ([0.1, 2.0], b"0.1", b"2"),
        "bool": ([True, False], b"true", b"false"),
        "decimal": ([Decimal("1.50"), None], b"1.50", None),
        "date": ([date(2024, 1, 31), None], b"2024-01-31", None),
        "time": ([None, datetime(2024, 1, 31, 9)], None, b"2024-01-31 09:00:00.000000"),
        "dictionary": (pa.array(["a", None]).dictionary_encode(), b"a", None),
        "nulls": ([None, None], None, None),
    }
    table = pa.table({"key": [1, 2], **{f"f:{name}": values for name, (values, *_) in columns.items()}})
    cells = [(b"%d" % n, f"f:{name}".encode(), found[n]) for n in (1, 2) for name, found in columns.items()]
    assert load(written(table)) == (sorted(cell for cell in cells if cell[2] is not None), "", False)


@each_format
@pytest.mark.parametrize(
    ("time", "hour"), [(datetime(1970, 1, 1, 1, tzinfo=UTC), 1), (datetime(1970, 1, 1, 1), 6), (date(1970, 1, 1), 5)]
)
def test_a_time_without_a_zone_is_local(written, time, hour):
    table = pa.table({"value": ["v"], "timestamp": [time], "row": ["r"], "column": ["f:q"]})
    with time_zone("America/New_York"):
        assert load(written(table)).cells == [(b"r", b"f:q", b"v", hour * 3600 * 10**9)]


@each_format
@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
def test_records_keep_their_numbers_across_slices_of_a_pipe(written, wrap, monkeypatch):
    monkeypatch.setattr(batches, "MAX_SLICE_RECORDS", 7)
    table = pa.table(
        {"f": [n if n % 3 else None for n in range(250)], "k": [n if n != 200 else None for n in range(250)]}
    )
    files = LocalFiles(io.BytesIO(wrap(written(table))))
    loaded = load(None, "ROW_KEY_COLUMN = '%03k'", "-", files=files)
    assert loaded.cells == [(b"%03d" % n, b"f", b"%d" % n) for n in range(250) if n % 3 and n != 200]
    assert "record 201: the row key needs the field 'k', which is null" in loaded.message


@each_format
def test_an_unknown_type_is_refused_by_name_unless_it_is_ignored(written):
    shape = pa.field("g", pa.binary(), metadata={"ARROW:extension:name": "geoarrow.wkb2"})
    content = written(pa.table([["r"], ["v"], [b"x"]], pa.schema([("k", pa.string()), ("f", pa.string()), shape])))
    assert "the field 'g' has the type geoarrow.wkb2" in load(content).message
    assert load(content, "IGNORE_UNKNOWN_COLUMNS", families=["f", "h"]).cells == [(b"r", b"f", b"v")]


def test_a_header_file_renames_the_fields():
    content = parquet(pa.table({"id": ["r"], "name": ["v"]}))
    assert load(content, "HEADER_FILE = 'header'", header=b"#id\tf:name\n").cells == [(b"r", b"f:name", b"v")]
    assert "has 3 fields, and 'data' has 2" in load(content, "HEADER_FILE = 'header'", header=b"a\tb\tc").message


@each_format
def test_a_file_that_is_cut_short_fails_and_a_damaged_one_harms_nothing(written):
    content = written(pa.table({"k": [f"row{n}" for n in range(150)], "f": range(150)}))
    cut = load(content[: len(content) // 2])
    assert cut.failed
    assert "'data'" in cut.message
    damaged = [load(content[:at] + b"\x7f" + content[at + 1 :]) for at in range(8, len(content), 29)]
    assert any(loaded.failed for loaded in damaged)


@pytest.mark.parametrize(("options", "name"), [("FORMAT = PARQUET", "data"), ("", "data.parquet")])
def test_the_option_or_the_name_sets_the_format(options, name):
    assert "cannot be read as Parquet" in load(b"k,f\nr,v\n", options, name).message


texts = st.text('ab,;"\n\r \\\ufeff', max_size=6)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.tuples(texts.filter(bool), texts), max_size=5), st.sampled_from(",;"), st.booleans())
def test_what_the_csv_module_writes_is_read_back(records, separator, quote_all):
    writer = csv.writer(text := io.StringIO(), delimiter=separator, quoting=csv.QUOTE_ALL if quote_all else 0)
    writer.writerows([("row", "column", "value"), *((row, "f", value) for row, value in records)])
    assert load(text.getvalue().encode()) == (
        [(row.encode(), b"f", value.encode()) for row, value in records],
        "",
        False,
    )
