"""Hypertable's own TSV, which has a `#` header or a cell on each line. A kernel reads it, without Arrow."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from hypercell.bulk.dialects import Dialect
from hypercell.bulk.layouts import Planner
from hypercell.bulk.load_report import Stop, bad_input
from hypercell.bulk.loader import Loader
from hypercell.bulk.loadspec import BINARY, LoadSpec
from hypercell.bulk.text import TextFile
from hypercell.model.cells import Cells

_ESCAPES = {"n": "\n", "t": "\t", "0": "\0", "\\": "\\"}


def header_names(dialect: Dialect, spec: LoadSpec) -> list[str]:
    """Return the names with their escapes undone."""
    escape = r"\\([nt0\\])" if spec.separator == b"\t" else r"\\([n0\\])"
    return [re.sub(escape, lambda found: _ESCAPES[found[1]], name) if spec.unescape else name for name in dialect.names]


def open_tsv(loader: Loader, planner: Planner, text: TextFile, dialect: Dialect) -> Iterator[Cells]:
    """Check the header now, and return an iterator over the batches."""
    spec, findings, header = loader.spec, loader.findings, dialect.header
    names = header_names(dialect, spec)
    layout = planner.layout(names)
    if any(place not in (at, None) for at, place in enumerate(layout.order)) or len(layout.order) != len(names):
        raise bad_input(f"the fields {' '.join(names)[:200]!r} are not those expected, or not in their order")
    for name in names:
        if name.endswith(" "):
            findings.remark(f"the header's column {name!r} ends in a space, which was kept")
    findings.family_hints = [planner.advice(has_plain_name=not planner.is_cell_layout)]
    strip_cr = spec.strip_cr or (spec.encoding != BINARY and _has_crlf(text.sample, dialect, planner.is_cell_layout))
    reader = loader.reader(layout, replace(spec, strip_cr=strip_cr))
    reader.lines = header.line if header else 0
    runs = text.lines(header.end if header else 0, any_bytes=True)

    def batches() -> Iterator[Cells]:
        try:
            for run in runs:
                yield from loader.pack(reader, run)
        except Stop as error:
            if error.number <= 2 and dialect.is_headless and not spec.single_cell_format:
                findings.family_hints.append("line 1 was read as a cell; if it is a header, give HEADER_LINE = 1")
            raise
        if reader.first_kept_cr and not header and spec.encoding != BINARY:
            where = findings.place(reader.first_kept_cr)
            findings.remark(f"at {where}, a CR before the newline was kept in the value; STRIP_CR drops it")

    return batches()


def _has_crlf(sample: bytes, dialect: Dialect, is_cell_layout: bool) -> bool:
    """Whether to strip CRs. Dumps do not escape CR, so in a file of cells a CR before a newline may be data."""
    if not is_cell_layout:
        return True
    if dialect.header:
        return sample.endswith(b"\r\n", 0, dialect.header.end)
    if 1 < sample.count(b"\n") == sample.count(b"\r\n"):
        raise bad_input(
            "line 1 ends in CRLF, as those below it do, and in Hypertable's TSV that CR is part of the value; "
            f"give STRIP_CR to drop it, or ENCODING = '{BINARY}' to keep it"
        )
    return False
