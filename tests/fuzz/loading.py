"""Load files. The bytes of Parquet and Arrow are pyarrow's to parse, so there the columns are what changes."""

import gzip
import io
from contextlib import closing
from functools import cache, partial

import pyarrow as pa
import pyarrow.parquet as pq

from hypercell.bulk.load_file import FileLoad
from hypercell.hql.syntax.parser import parse
from tests.fuzz import engine
from tests.fuzz.fuzzer import Fuzzer
from tests.fuzz.mutation import mutated, mutated_text
from tests.support.loading import MemoryFiles

DATES = [
    b"2024-01-31 09:30:05.25",
    b"2024-01-31 09:30:05:123",
    b"1700000000000000000",
    b"2024-01-31T09:30:05+02:00",
    b"31.01.2024 9:30",
    b"Wed, 31 Jan 2024 09:30:05 GMT",
    b"January 31, 2024 9:30 PM UTC-0500",
    b"1/31/2024",
]
KEYED = 'ROW_KEY_COLUMN = "%09k" + "%-4a" TIMESTAMP_COLUMN = "t" '
# The options of a statement, and a file for them, in which DATE stands for a date.
TSV = [
    ("", b"#row\tcolumn\tvalue\nr\ta:q\\t\tv\\n\\0\\\\\nr\tn\t=5\nr\tb\t\tDELETE_CELL\n"),
    ("", b"#timestamp\trow\tcolumn\tvalue\nDATE\tr\ta\tv\nDATE\tr\tb:q\t\tDELETE_CELL_VERSION\n"),
    ("NO_ESCAPE STRIP_CR IGNORE_UNKNOWN_COLUMNS", b"r\ta\tv\r\n\r\ns\tz:q\tw\r\n"),
    ("FS = ',' ROW_UNIQUIFY_CHARS = 3", b"#k,a:q,b,n\nr,v,NULL,1\ns,\\N,,-2\n"),
    (KEYED + "DUP_KEY_COLS IGNORE_UNKNOWN_CFS", b"A title\n\nk\tt\ta\tb:q\n1\tDATE\tv\tw\n2\tDATE\tv\tw"),
]
CSV = [
    ("", b'row,column,value\nr,a:q,"v, ""w""\nx"\r\ns,n,5\n'),
    ("", b'\xef\xbb\xbfk; a; b\r\n"r"; "v;"; NULL\r\n\r\ns; ; ""\r\n'),
    (KEYED + "DATE_ORDER = MDY", b'sep=,\nk,t,a,b\n1,"DATE",v,w\n2,"DATE",v,w'),
]
JSON = [
    ("FAMILY = a", b'{"id": 1, "b:q": "v\\u00e9\\n", "x": [1.5, {"y": null}]}\n\n{"n": true, "id": "2"}\r\n'),
    (KEYED, b'{"k": 1, "t": "DATE", "a": "v"}\n{"k": 2, "t": "DATE", "a": NaN, "b": {}}'),
]
_TEXTS = [text for _, text in TSV + CSV + JSON] + DATES


def _dated(rng, text):
    while b"DATE" in text:
        date = rng.choice(DATES)
        text = text.replace(b"DATE", mutated_text(rng, date, DATES) if rng.random() < 0.5 else date, 1)
    return text


def mutated_file(name, samples, rng):
    """Return the options, the name and the content."""
    options, text = rng.choice(samples)
    if b"DATE" in text and rng.random() < 0.5:
        return options, name, _dated(rng, text)
    text = _dated(rng, text)
    match rng.randrange(12):
        case 0:
            return options, name + ".gz", mutated(rng, gzip.compress(text, mtime=0))
        case 1:
            return options, name, mutated(rng, text.decode("latin-1").encode(rng.choice(["utf-16", "utf-32-be"])))
    return options, name, mutated_text(rng, text, _TEXTS)


def _column(rng):
    kind = rng.choice([pa.binary(), pa.large_binary(), pa.int64(), pa.timestamp("s", "UTC"), pa.date64(), pa.float64()])
    if "binary" in str(kind):
        values = [mutated_text(rng, rng.choice([b"a:q", b"5", *DATES]), _TEXTS) for _ in range(3)] + [b"a", b"", None]
    else:
        values = [0, 86_400_000, -86_400_000, 2**53, -(2**53), None]
    column = pa.array(rng.choices(values, k=10), kind)
    return column.dictionary_encode() if rng.random() < 0.1 else column


def mutated_columns(rng):
    options, names = rng.choice([("", "value row column"), ("", "k a b:q n"), (KEYED, "k t a b")])
    names = [mutated(rng, name.encode()).decode("latin-1") if rng.random() < 0.05 else name for name in names.split()]
    table, out = pa.table([_column(rng) for _ in names], names), io.BytesIO()
    name, write = rng.choice([("t.parquet", pq.ParquetWriter), ("t.arrow", pa.ipc.new_file), ("t", pa.ipc.new_stream)])
    with write(out, table.schema) as writer:
        writer.write_table(table.slice(rng.choice([0, 1, 9, 10])))
    return options, name, out.getvalue()[: rng.choice([None] * 9 + [rng.randrange(out.tell())])]


@cache
def _spec(options, name):
    return parse(f"LOAD DATA INFILE {options} '{name}' INTO TABLE t".encode()).spec


def check_file(given):
    options, name, content = given
    with closing(FileLoad(name, _spec(options, name), MemoryFiles({name: content}), engine.FAMILIES)) as file:
        for batch in file.open():
            engine.assert_fit(batch.packed)
    if file.findings.failed:
        raise file.findings.failure("")


FUZZERS = {
    "tsv": Fuzzer(partial(mutated_file, "t.tsv", TSV), check_file, 2500),
    "csv": Fuzzer(partial(mutated_file, "t.csv", CSV), check_file, 1200),
    "json": Fuzzer(partial(mutated_file, "t.jsonl", JSON), check_file, 600),
    "columns": Fuzzer(mutated_columns, check_file, 300),
}
