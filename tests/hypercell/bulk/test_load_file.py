import bz2
import gzip
import lzma
from contextlib import closing

import pytest
import zstandard
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hypercell.bulk import source, text
from hypercell.bulk.load_report import MAX_NAMED_LINES
from hypercell.client.mutator import LOAD_BYTES
from hypercell.model.errors import Code, HypercellError
from tests.support.loading import load, load_file


@pytest.fixture
def small_reads(monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", 32)
    monkeypatch.setattr(text, "READ_BYTES", 7)


def batches_of(*arguments, **options):
    with closing(load_file(*arguments, **options)) as file:
        return file, list(file.open())


def rows(batches):
    return [cell.row for batch in batches for cell in batch.unpack()]


@pytest.mark.parametrize("separator", [b"\t", b","])
def test_lines_keep_their_numbers_and_stay_whole_across_reads(small_reads, separator):
    lines = [b"bad" if number % 3 == 0 else b"%d\tx\ty" % number for number in range(2, 100)]
    file, batches = batches_of(b"\n".join([b"#key\tf:a\tf:b", *lines]).replace(b"\t", separator))
    assert rows(batches) == [b"%d" % number for number in range(2, 100) if number % 3 for _ in "ab"]
    assert all(len(batch.unpack()) % 2 == 0 for batch in batches)
    assert file.findings.bad_lines == 33
    assert [line.split(":")[0] for line in file.findings.failure("").cause.split("\n  ")[1:]] == [
        *(f"line {3 * (n + 1)}" for n in range(MAX_NAMED_LINES)),
        "and 23 more",
    ]
    assert file.bytes_read == file.size


def test_batches_stay_small_however_much_the_lines_grow():
    _, batches = batches_of(b"r\tf\tv\n" * 200, "ROW_UNIQUIFY_CHARS = 60000")
    assert len(rows(batches)) == 200
    assert max(len(batch.packed) for batch in batches) < LOAD_BYTES + 70_000


@pytest.mark.parametrize("content", [b"", b"\n\r\n", b"\xef\xbb\xbf", b"#key\tf"])
@pytest.mark.parametrize("name", ["data", "data.csv"])
def test_an_empty_file_has_no_cells(content, name):
    assert load(content, name=name) == ([], "", False)


def test_the_longest_keys_and_a_long_second_line_mislead_nothing():
    key, value = b"\r\\\\" * 2**15, b"v" * 400_000
    assert load(b"%b\tf:%b\t%b\n" % (key, key, value)).cells == [(b"\r\\" * 2**15, b"f:" + b"\r\\" * 2**15, value)]
    assert load(b"key\tf\tg\nr\t\t%b\n" % value).cells == [(b"r", b"g", value)]


def test_truncated_gzip_data_ends_the_load_at_the_first_line_that_is_missing(monkeypatch):
    monkeypatch.setattr(text, "READ_BYTES", 1000)
    whole = gzip.compress(b"".join(b"%d\tf\tv\n" % number for number in range(1, 80_000)))
    file, batches = batches_of(whole[: len(whole) // 2], name="data.gz")
    count = len(rows(batches))
    assert count > 1000
    assert rows(batches) == [b"%d" % number for number in range(1, count + 1)]
    assert file.findings.ended_by.cause.startswith(f"stopped at line number {count + 1}: ")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"r\tf\tv\nr\tf\t" + b"v" * 1000, "line number 2: a line is longer"),
        (b'key,f\nr,v\nr,"' + b"v\n" * 1000, "line number 3: a quote is not closed"),
    ],
    ids=["TSV", "CSV"],
)
def test_a_line_without_end_is_not_read_into_memory(small_reads, monkeypatch, content, cause):
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 100)
    file, batches = batches_of(content)
    assert cause in file.findings.ended_by.cause
    assert rows(batches) == [b"r"]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (b"r\tf\tv\n", "a.gz", "is not whole gzip data"),
        (b"id" + b"".join(b",f:%d" % n for n in range(20_000)), "a", "has 20001 fields; the limit is 20000"),
        (b"PK\x03\x04\x14\0", "a.xlsx", "save the sheet as CSV"),
        (b"ORC\x0a\0", "a.orc", "is ORC; convert it to Parquet"),
        (b"id name\n1 Ann\n", "a.txt", "line 1 is neither a header of two or more fields, nor a cell; FS gives"),
    ],
    ids=["not gzip", "20,001 fields", "Excel", "ORC", "spaces"],
)
def test_a_file_that_cannot_be_loaded_is_refused_at_once(content, name, cause):
    with pytest.raises(HypercellError, match=cause) as raised:
        batches_of(content, name=name)
    assert raised.value.code is Code.HQL_BAD_LOAD_FILE_FORMAT


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstandard.compress])
def test_compressed_data_is_recognised_and_must_be_whole(compress):
    lines = b"".join(b"%d,%d\n" % (number, number**3) for number in range(3000))
    content = compress(b"id,f\n" + lines) + compress(b"last,v\n")  # as `cat a.gz b.gz` makes
    assert load(content) == load(b"id,f\n" + lines + b"last,v\n")
    assert len(load(content).cells) == 3001
    assert "'data' is not whole" in load(content[: len(content) // 2]).message


def test_bad_bytes_far_into_a_file_end_the_load_at_their_line(small_reads):
    for encoding, bad in (("utf-8", b"\xfc"), ("utf-16-be", b"\xdc\0")):
        text = "\ufeffid,f\n" + "".join(f"{number},é\n" for number in range(20))
        loaded = load(text.encode(encoding) + bad + "x,y\n".encode(encoding))
        assert loaded.cells == [(b"%d" % number, b"f", "é".encode()) for number in range(20)]
        assert loaded.message.startswith("stopped at line number 22: line 22 is not UTF-")


PIECES = [
    *(b"\t", b",", b";", b"\n", b"\r", b'"', b" ", b"#", b"\0", b"\\", b"f", b"g:q", b"key", b"1", b"1/2/2003"),
    *(b"row", b"column", b"value", b"\xef\xbb\xbf", b"\xff\xfe", b"\xff\xff\xff\xff", b"PAR1\x15", b"\x1f\x8b\x08"),
]
OPTIONS = [
    *("", "FORMAT = CSV", "FS = ','", "SINGLE_CELL_FORMAT", "HEADER_FILE = 'header'", "TIMESTAMP_COLUMN = g"),
    *("ENCODING = 'utf-16'", "IGNORE_UNKNOWN_COLUMNS", "ROW_KEY_COLUMN = key"),
    *("FAMILY = f", "HEADER_LINE = 2", "FORMAT = JSON", "FORMAT = TSV", "ENCODING = 'binary'"),
]
noise = st.lists(st.sampled_from(PIECES), max_size=25).map(b"".join)
starts = st.sampled_from([b"", b"", b"key,f,g\n", b"#key\tf\tg\n", b"row;column;value\n"])


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(starts, noise, starts, st.lists(st.sampled_from(OPTIONS), max_size=2), st.sampled_from(["data", "data.csv"]))
def test_any_bytes_give_cells_of_the_table_or_a_message(start, content, header, options, name):
    assume("HEADER_LINE = 2" not in options or not {"SINGLE_CELL_FORMAT", "HEADER_FILE = 'header'"} & {*options})
    loaded = load(start + content, " ".join(options), name, header=header)
    assert all(cell[0] and cell[1][:1] in b"fg" for cell in loaded.cells)
    assert loaded.message or not loaded.failed
