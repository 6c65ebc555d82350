"""`hypercell changes`: a table's change feed as JSON Lines."""

from __future__ import annotations

import argparse
import base64
import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hypercell.api.changes import AsyncChanges, Changes
from hypercell.bulk.changes import Records
from hypercell.cli.streaming import connect_to, write_out
from hypercell.cql.values import split, to_json
from hypercell.model.data_types import DataType, Kind
from hypercell.model.errors import Code, HypercellError

_BY_COLUMN = ("row", "values", "removed", "positions", "start", "end")  # the fields that leave out what they lack


class _Page(NamedTuple):
    records: Records
    cursor: str


def print_changes(options: argparse.Namespace) -> None:
    file: Path | None = options.cursor_file
    if file and file.is_dir():
        raise HypercellError(Code.INVALID_ARGUMENT, f"--cursor-file {file} is a directory; name a file in it")
    if file and not file.parent.is_dir():
        raise HypercellError(Code.FILE_NOT_FOUND, f"--cursor-file {file}: there is no folder {file.parent}")
    saved = file.read_text(encoding="utf-8-sig", errors="replace").strip() if file and file.exists() else ""
    try:
        _print_after(saved or options.after, file, options)
    except HypercellError as error:
        if saved and error.code is Code.CURSOR_EXPIRED:
            advice = f"to start again from the present rows, remove {file} and give --start rows"
            raise HypercellError(error.code, f"{error.cause}; {advice}") from None
        raise


def _print_after(after: str | None, file: Path | None, options: argparse.Namespace) -> None:
    encoding = "ascii" if sys.stdout.isatty() else "utf-8"  # so that no value can control a terminal
    with connect_to(options) as db:
        path, choices = db._database._resolve(options.table), (after, options.start, options.follow)
        pages = Changes(db._connection, AsyncChanges(db._database._connection, path, _as_page, choices))
        _save(file, pages.cursor)
        for page in pages:
            write_out(_encoded("".join(json_lines(page.records, with_cursors=file is None)), encoding))
            _save(file, page.cursor)
        _save(file, pages.cursor)


def json_lines(records: Records, *, with_cursors: bool) -> Iterator[str]:
    """A field that is null or empty is left out."""
    encode, fields = _typed_field if records.table else _cell_field, records.fields
    for position, row in zip(records.positions(), records.split(), strict=True):
        given = ((name, type, value) for (name, type), value in zip(fields.items(), row, strict=True))
        texts = [(name, encode(name, type, value)) for name, type, value in given if value is not None]
        texts += [("cursor", f'"{position}"')] if with_cursors else []
        yield _object((name, text) for name, text in texts if text not in ("[]", "{}")) + "\n"


def _as_page(records: Records) -> list[_Page]:
    return [_Page(records, str(records.cursor))]


def _save(file: Path | None, cursor: str) -> None:
    """Replace the file whole. If the machine fails, it has this cursor or an earlier one."""
    if file:
        with (draft := file.with_name(f"{file.name}.new")).open("w") as out:
            print(cursor, file=out, flush=True)
            os.fsync(out.fileno())
        draft.replace(file)


def _encoded(text: str, encoding: str) -> bytes:
    if encoding == "ascii":
        text = "".join(each if each < "\x7f" else json.dumps(each)[1:-1].replace("\x7f", r"\u007f") for each in text)
    return text.encode()


def _cell_field(name: str, type: DataType, value: bytes) -> str:
    if type.kind is Kind.BIGINT:
        return str(int.from_bytes(value, signed=True))
    try:
        return _string(value.decode())
    except UnicodeDecodeError:
        return f'{{"base64": "{base64.b64encode(value).decode()}"}}'


def _typed_field(name: str, type: DataType, value: bytes) -> str:
    if name not in _BY_COLUMN:
        return to_json(type, value, lossless=True)
    columns = zip(type.field_names, type.parts, split(type, value), strict=False)
    return _object((column, to_json(part, each, lossless=True)) for column, part, each in columns if each is not None)


def _object(members: Iterable[tuple[str, str]]) -> str:
    return "{" + ", ".join(f"{_string(name)}: {text}" for name, text in members) + "}"


_string = json.JSONEncoder(ensure_ascii=False).encode
