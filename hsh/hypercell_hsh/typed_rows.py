"""The rows of a CQL result in each of the shell's formats."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import partial

from hypercell.cql.native.runner import Execution
from hypercell.cql.results import Columns, Row, Rows
from hypercell.cql.values import to_json, to_literal, to_text
from hypercell.cql.values.numbers import INTEGER_BYTES
from hypercell.hql.results import Figure
from hypercell.model.data_types import DataType, Kind
from hypercell.model.units import counted
from hypercell_hsh.renderers import TableRenderer

_NUMBERS = frozenset({*INTEGER_BYTES, Kind.DECIMAL, Kind.DOUBLE, Kind.FLOAT, Kind.VARINT})
_NEEDS_QUOTES = re.compile(r'\A(|NULL|\\N)\Z|\A[ #]| \Z|[",\r\n]')  # or a load would read it as something else
_TSV_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", "\0": "\\0"})


async def rendered(execution: Execution, format: str) -> AsyncIterator[str]:
    """Give whole lines for each page. The next page is read only when they have been taken."""
    assert isinstance(execution.first, Rows)
    columns, count = execution.first.columns, 0
    is_description = not execution.prepared.tables and columns.names[-1] == "create_statement"
    render: Callable[[Sequence[Row]], str] = partial(_LINES.get(format, _tsv), columns)
    if is_description and format in ("table", "tsv"):
        render, format = _statements, "text"
    elif format == "table":
        render = partial(_table, TableRenderer(columns.names), columns)
    elif format == "csv":
        yield _csv_line(columns.names)
    async for page in execution.pages():
        count += page.count
        yield render(page.values())
    if format == "table":
        yield f"({counted(count, 'row')})\n\n"


def _statements(rows: Sequence[Row]) -> str:
    return "".join(f"{(row[-1] or b'').decode()}\n\n" for row in rows)


def _table(renderer: TableRenderer, columns: Columns, rows: Sequence[Row]) -> str:
    def field(type: DataType, value: bytes | None) -> str | Figure:
        looks_null = value == b"null" and type.kind in (Kind.ASCII, Kind.TEXT)
        text = to_literal(type, value) if type.parts or value is None or looks_null else _text(type, value)
        return Figure(None, text) if type.kind in _NUMBERS else text

    return renderer.render([[*map(field, columns.types, row)] for row in rows])


def _tsv(columns: Columns, rows: Sequence[Row]) -> str:
    def field(type: DataType, value: bytes | None) -> str:
        return "\\N" if value is None else _text(type, value).translate(_TSV_ESCAPES)

    return "".join("\t".join(map(field, columns.types, row)) + "\n" for row in rows)


def _csv(columns: Columns, rows: Sequence[Row]) -> str:
    def field(type: DataType, value: bytes | None) -> str | None:
        return None if value is None else _text(type, value)

    return "".join(_csv_line(map(field, columns.types, row)) for row in rows)


def _csv_line(fields: Iterable[str | None]) -> str:
    """Empty text has quotes and null has none, which the `csv` module can write only from Python 3.12."""

    def quoted(text: str) -> str:
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

    return ",".join("" if text is None else quoted(text) for text in fields) + "\n"


def _json(columns: Columns, rows: Sequence[Row]) -> str:
    def member(key: str, type: DataType, value: bytes | None) -> str:
        return f"{key}: {to_json(type, value, lossless=True)}"

    keys = [json.dumps(name, ensure_ascii=False) for name in columns.names]
    return "".join(f"{{{', '.join(map(member, keys, columns.types, row))}}}\n" for row in rows)


def _text(type: DataType, value: bytes) -> str:
    if type.parts:
        return to_json(type, value, lossless=True) if value else ""
    if type.kind is Kind.BLOB or (value and type.kind is Kind.DURATION):
        return to_literal(type, value)
    return to_text(type, value)


_LINES = {"csv": _csv, "json": _json}
