"""The formats of files, and how a file's name or its first bytes tell them apart."""

from __future__ import annotations

from enum import Enum


class Format(Enum):
    TSV = "TSV"  # Hypertable's text: backslash escapes, no quoting, any one-byte separator
    CSV = "CSV"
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


def format_by_name(name: str) -> Format:
    _, dot, suffix = name.lower().removesuffix(".gz").rpartition(".")
    return _SUFFIXES.get(suffix, Format.TSV) if dot else Format.TSV


def format_by_content(head: bytes) -> Format | None:
    """Recognise a binary format. No row key starts with 0xff 0xff, and text has no control character after PAR1."""
    if head.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        return Format.ARROW
    return Format.PARQUET if head.startswith(b"PAR1\x15") else None


def is_gzip_name(name: str) -> bool:
    return name.lower().endswith(".gz")


def can_separate_csv(separator: bytes) -> bool:
    return separator.isascii() and separator not in b'"\r\0'
