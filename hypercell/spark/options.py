"""The options of the data source. Spark gives each as text."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import hypercell
from hypercell.api.connection import BlockingConnection
from hypercell.api.typed_table import AsyncTypedTable
from hypercell.client.table import Table
from hypercell.model.typed_schema import TypedTable
from hypercell.runtime.quantities import parse_time

Parsers = Mapping[str, Callable[[str], Any]]


def _flag(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError("expected true or false")
    return text.lower() == "true"


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


# `dir` is made absolute, because an executor has a different working directory.
CONNECT: Parsers = {
    "dir": os.path.abspath,
    "timeout": parse_time,
    **dict.fromkeys(("hyperspace", "namespace", "cert", "user", "password", "ca"), str),
}
SCAN: Parsers = {
    **dict.fromkeys(("prefix", "start", "after", "stop", "through", "row_regex", "value_regex"), str),
    **dict.fromkeys(("since", "until", "versions"), int),
    "columns": _names,
}
FORM: Parsers = {"wide": _flag, "text": _flag, "single_query": _flag}
WRITE: Parsers = {
    **dict.fromkeys(("key", "timestamp", "timestamp_unit", "date_order", "family"), str),
    "increment": _flag,
}
TYPED_SCAN: Parsers = {"columns": _names, "single_query": _flag}
TYPED_WRITE: Parsers = {
    **dict.fromkeys(("time_zone", "timestamp_unit", "date_order"), str),
    **dict.fromkeys(("keep_last", "ignore_unknown_columns"), _flag),
}


class Options:
    """It holds no connection, so Spark can send it to the executors."""

    def __init__(self, given: Mapping[str, str], *allowed: Parsers) -> None:
        parsers = {"path": str, "table": str, **CONNECT} | {name: f for group in allowed for name, f in group.items()}
        self._values: dict[str, Any] = {}
        for name, text in ((name.lower(), text) for name, text in given.items()):
            if name not in parsers:
                nearest = difflib.get_close_matches(name, parsers, n=1, cutoff=0)[0]
                raise ValueError(f"unknown option '{name}'; did you mean '{nearest}'?")
            try:
                self._values[name] = parsers[name](text)
            except ValueError as error:
                raise ValueError(f"the option '{name}' cannot be '{text}': {error}") from None
        self.table: str = self._values.get("table") or self._values.get("path", "")
        if not self.table:
            raise ValueError("name a table, in load() or save() or as the option 'table'")

    def of(self, group: Parsers) -> dict[str, Any]:
        return {name: value for name, value in self._values.items() if name in group}

    @contextmanager
    def connected(self) -> Iterator[tuple[BlockingConnection, Table]]:
        with hypercell.connect(**self.of(CONNECT)) as db:
            yield db._connection, db.table(self.table)._table._table

    @contextmanager
    def connected_typed(self) -> Iterator[tuple[BlockingConnection, AsyncTypedTable]]:
        with hypercell.connect(**self.of(CONNECT)) as db:
            yield db._connection, db.typed_table(self.table)._table

    def typed_definition(self) -> TypedTable | None:
        """Return None for a cell table."""
        with hypercell.connect(**self.of(CONNECT)) as db:
            table = db.table(self.table)._table
            return db._connection.run(table._definition()) if isinstance(table, AsyncTypedTable) else None
