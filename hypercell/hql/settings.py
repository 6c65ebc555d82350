"""Runs SHOW SETTINGS."""

from __future__ import annotations

from collections import defaultdict
from fnmatch import fnmatchcase

from hypercell.client.processes import list_processes
from hypercell.hql.context import Context
from hypercell.hql.results import Figure, Lines, Rows
from hypercell.hql.statements import ShowSettings
from hypercell.model.key_text import printable
from hypercell.runtime.settings import DEFINITIONS
from hypercell_idl.processes import ProcessInfo

_COLUMNS = ("setting", "value", "default", "changed", "processes")
_UNKNOWN = Figure(None, "unknown")
_LIKE_TO_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})


async def show_settings(context: Context, statement: ShowSettings) -> Lines:
    return settings_of(await list_processes(context.client.cluster, with_settings=True), statement)


def settings_of(processes: list[ProcessInfo], statement: ShowSettings) -> Lines:
    """There is a row for each value that a setting has. A process that does not answer may have any value."""
    glob = statement.pattern.text.lower().translate(_LIKE_TO_GLOB) if statement.pattern else "*"
    rows: list[list[str | Figure | bool | None]] = []
    for key, (kind, default, _, roles, _) in sorted(DEFINITIONS.items()):
        users: dict[int | float | str | None, list[str]] = defaultdict(list)
        for process in processes:
            if process.role in roles and fnmatchcase(key, glob):
                users[process.settings.get(key)].append(process.name)
        for value, names in users.items():
            if value != default or not statement.only_changed:
                shown = [
                    _UNKNOWN if each is None else each if isinstance(each, str) else Figure(each, kind.text(each))
                    for each in (value, default)
                ]
                rows.append([key, *shown, None if value is None else value != default, ", ".join(names)])
    lines = [[name.upper() for name in _COLUMNS], *([*map(_text, row)] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return Lines(tuple("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), rows=Rows(_COLUMNS, rows))


def _text(field: str | Figure | bool | None) -> str:
    if isinstance(field, str):
        return printable(field, len(field.encode())) or '""'
    return field.text if isinstance(field, Figure) else "-" if field is None else "yes" if field else "no"
