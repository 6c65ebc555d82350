"""Rows of any columns as an aligned table, as CSV or as JSON Lines.

Rows come in batches, so a result of any size streams. Text has `surrogateescape` for bytes that are not UTF-8.
"""

from __future__ import annotations

import base64
import csv
import json
import os
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Protocol

from hypercell.hql.results import Figure, Value
from hypercell_hsh.escaping import safe_field

Batch = Sequence[Sequence[Value]]

MAX_COLUMN_WIDTH = 60  # a longer value is shown whole, and misaligns only its own line


class Renderer(Protocol):
    def render(self, rows: Batch) -> str:
        """Return whole lines. The first call includes any header, even with no rows."""


class TableRenderer:
    """The header is repeated if a later batch needs wider columns.

    If the columns do not fit side by side on the terminal, each row is shown as a record, with a line for each field.
    """

    def __init__(self, columns: Sequence[str]) -> None:
        from rich.cells import cell_len  # slow to import, and scripts have no need of it

        self._width_of: Callable[[str], int] = lambda text: len(text) if text.isascii() else cell_len(text)
        self._names = [*map(safe_field, columns)]
        self._widths: list[int] = []
        self._screen_width = os.get_terminal_size().columns if sys.stdout.isatty() else 0
        self._records = 0

    def render(self, rows: Batch) -> str:
        texts = [[safe_field(_text(value, for_people=True)) for value in row] for row in rows]
        needed = [
            min(max(map(self._width_of, each)), MAX_COLUMN_WIDTH) for each in zip(self._names, *texts, strict=True)
        ]
        if self._records or (texts and 0 < self._screen_width < self._least_width(needed)):
            return "".join(map(self._record, texts))
        lines = []
        if self._needs_header(needed):
            lines = [""] if self._widths else []
            self._widths = [*map(max, needed, self._widths or needed)]
            lines += self._line(self._names, self._names), "┼".join("─" * (width + 2) for width in self._widths)
        lines += map(self._line, texts, rows)
        return "".join(f"{line}\n" for line in lines)

    def _least_width(self, needed: list[int]) -> int:
        """A long value in the last column may run on."""
        return sum(width + len(" │ ") for width in needed[:-1]) + self._width_of(self._names[-1]) + 1

    def _record(self, texts: Sequence[str]) -> str:
        self._records += 1
        width = max(map(self._width_of, self._names))
        names = (name + " " * (width - self._width_of(name)) for name in self._names)
        fields = (f" {name} │ {text}\n" for name, text in zip(names, texts, strict=True))
        return f"── {self._records} ──\n{''.join(fields)}"

    def _needs_header(self, needed: list[int]) -> bool:
        """Nothing follows the last column, so it may grow freely."""
        return not self._widths or any(new > old for new, old in zip(needed[:-1], self._widths, strict=False))

    def _line(self, texts: Sequence[str], values: Sequence[Value]) -> str:
        fields = []
        for text, value, width in zip(texts, values, self._widths, strict=True):
            padding = " " * (width - self._width_of(text))
            fields.append(padding + text if type(value) in (int, float, Figure) else text + padding)
        return f" {' │ '.join(fields)}".rstrip(" ")


class CsvRenderer:
    def __init__(self, columns: Sequence[str]) -> None:
        self._lines: list[str] = []
        # The writer quotes a CR only if its own lines end in one. They are cut back to a newline below.
        self._writer = csv.writer(SimpleNamespace(write=self._lines.append), lineterminator="\r\n")
        self._writer.writerow(columns)

    def render(self, rows: Batch) -> str:
        self._writer.writerows(map(_text, row) for row in rows)
        text = "".join(f"{line[:-2]}\n" for line in self._lines)
        self._lines.clear()
        return text


class JsonRenderer:
    """An object on each line. Bytes that are not UTF-8 become `{"base64": "..."}`."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns
        self._encode = json.JSONEncoder(ensure_ascii=False).encode

    def render(self, rows: Batch) -> str:
        objects = (dict(zip(self._columns, map(_json_value, row), strict=True)) for row in rows)
        return "".join(f"{self._encode(each)}\n" for each in objects)


RENDERERS: dict[str, Callable[[Sequence[str]], Renderer]] = {
    "table": TableRenderer,
    "csv": CsvRenderer,
    "json": JsonRenderer,
}


def _text(value: Value, for_people: bool = False) -> str:
    match value:
        case bytes():
            return value.decode(errors="surrogateescape")
        case None:
            return ""
        case bool():
            return str(value).lower()
        case Figure():
            return value.text if for_people else _text(value.number)
    return str(value)


def _json_value(value: Value) -> object:
    if not isinstance(value, bytes):
        return value.number if isinstance(value, Figure) else value
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode()}
