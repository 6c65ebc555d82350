"""The formats of files, and how a file's name or its first bytes tell them apart."""

from __future__ import annotations

import re
from enum import Enum

from hypercell.bulk.load_report import bad_input
from hypercell.model.errors import Code, HypercellError

UNNAMED_INDEX = "__index_level_"  # Arrow's prefix for the field of an unnamed data frame index


class Format(Enum):
    TSV = "TSV"  # Hypertable's text: backslash escapes, no quoting, any one-byte separator
    CSV = "CSV"
    JSON = "JSON Lines"  # cells can only be loaded from it
    PARQUET = "Parquet"
    ARROW = "Arrow"


_SUFFIXES = {
    "csv": Format.CSV,
    "parquet": Format.PARQUET,
    "pq": Format.PARQUET,
    "arrow": Format.ARROW,
    "arrows": Format.ARROW,
    "feather": Format.ARROW,
}
_JSON_SUFFIXES = "json", "jsonl", "ndjson"
_UNWRITABLE_SUFFIXES = "xlsx", "xls", "ods", "avro", "orc"
_UNREADABLE = {
    b"PK\x03\x04": "a ZIP archive, or an Excel or OpenDocument workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel 97 workbook; save the sheet as CSV",
    b"SQLite format 3\0": "an SQLite database; export a table as CSV",
    b"PGCOPY\n\xff": "PostgreSQL's binary format; use COPY ... (FORMAT csv, HEADER)",
    b"Obj\x01": "Avro; convert it to Parquet",
    b"\x04\x22\x4d\x18": "compressed with LZ4; unpack it",
}


def suffix_of(name: str) -> str:
    """Return the file's extension, ignoring a compression suffix such as `.gz`."""
    found = re.search(r"\.([a-z]\w*)$", re.sub(r"\.(gz|bz2|xz|zst)$", "", name.lower()))
    return found[1] if found else ""


def format_by_name(name: str) -> Format:
    """Return the format for an extension. It is always a writable format, and TSV by default."""
    return _SUFFIXES.get(suffix_of(name), Format.TSV)


def typed_format_by_name(name: str) -> Format:
    """The same for the rows of a typed table, which can be written as JSON Lines too."""
    if (suffix := suffix_of(name)) in _UNWRITABLE_SUFFIXES:
        raise HypercellError(Code.INVALID_ARGUMENT, f"an export cannot be a .{suffix} file; write .csv or .parquet")
    return Format.JSON if suffix in _JSON_SUFFIXES else format_by_name(name)


def format_by_content(head: bytes, name: str) -> Format | None:
    """Recognise a binary format. No row key starts with 0xff 0xff, and text has no control character after PAR1."""
    for start, what in _UNREADABLE.items():
        if head.startswith(start):
            raise bad_input(f"'{name}' is {what}")
    if head.startswith(b"ORC") and b"\0" in head:
        raise bad_input(f"'{name}' is ORC; convert it to Parquet")
    if head.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        return Format.ARROW
    return Format.PARQUET if head.startswith(b"PAR1\x15") else None


def is_json(text: bytes, name: str) -> bool:
    """A file that starts with a `#` header is a TSV export, whatever its extension."""
    return bool(re.match(rb'\s*(\[\s*)?\{\s*"', text)) or (suffix_of(name) in _JSON_SUFFIXES and text[:1] != b"#")


def is_gzip_name(name: str) -> bool:
    return name.lower().endswith(".gz")


def can_separate_csv(separator: bytes) -> bool:
    return separator.isascii() and separator not in b'"\r\0'
