"""What a statement returns. The shell prints these, and the Thrift broker encodes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from hypercell.bulk.display import Display
    from hypercell.client.mutator import Mutator
    from hypercell.client.scanner import Scanner
    from hypercell.client.table import Table


@dataclass(frozen=True, slots=True)
class Nothing:
    """The statement is done, and has no answer."""

    warning: str = ""


@dataclass(frozen=True, slots=True)
class NamespaceChanged:
    path: str


class Figure(NamedTuple):
    """A number, and its human-readable text, such as `1.5 MiB`."""

    number: float | None
    text: str


Value = str | bytes | int | float | bool | Figure | None


class Rows(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[Value]]


@dataclass(frozen=True, slots=True)
class Lines:
    """Text. The shell ends each entry with a newline; a schema is one entry that already ends in one."""

    lines: tuple[str, ...]
    exit_status: int = 0  # STATUS gives 1 for a warning and 2 for a critical state
    rows: Rows | None = None  # the same in columns, for the shell's tables, CSV and JSON

    @classmethod
    def of_rows(cls, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Lines:
        return cls(tuple("\t".join(row) for row in rows), rows=Rows(columns, rows))

    @classmethod
    def of_one(cls, column: str, value: int | bool) -> Lines:
        return cls((str(value).lower(),), rows=Rows([column], [[value]]))


@dataclass(frozen=True, slots=True)
class Scan:
    """An unread scan. The receiver must close it."""

    scanner: Scanner
    display: Display
    has_deletes: bool = False  # it was asked for with RETURN_DELETES


@dataclass(frozen=True, slots=True)
class Written:
    """The outcome of INSERT, DELETE or LOAD DATA."""

    table: Table
    cells: int
    key_bytes: int
    value_bytes: int
    unflushed: Mutator | None = None  # only with `flush=False`; the receiver flushes or closes it
    loaded: bool = False  # by LOAD DATA
    key_fields: str = ""  # the fields of the file that became the row key
    warning: str = ""
    is_typed: bool = False  # then `cells` counts rows, and their bytes are not counted


Result = Nothing | NamespaceChanged | Lines | Scan | Written
