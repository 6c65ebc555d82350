"""The files that a folder or a glob stands for, as Spark, Hive and pyarrow write them."""

from __future__ import annotations

import os.path
from typing import NamedTuple
from urllib.parse import unquote

from hypercell.bulk.files import FileAccess
from hypercell.bulk.formats import suffix_of
from hypercell.bulk.load_report import bad_input
from hypercell.model.errors import Code, HypercellError

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# These keep the files of deleted and replaced records beside the live ones.
_TABLE_FORMATS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


class Part(NamedTuple):
    name: str
    fields: dict[str, str | None]  # from the folders above it that are named `field=value`


def parts_of(files: FileAccess, name: str) -> list[Part]:
    """Return the data files, sorted; at least one. Names that start with `_` or `.` are markers or checksums."""
    listing = files.listing(name)
    if listing is None:
        return [Part(name, {})]
    root, paths = listing
    parts = []
    for path in sorted(paths):
        *folders, _ = steps = path.split("/")
        if table_format := next(filter(None, map(_TABLE_FORMATS.get, folders)), None):
            raise bad_input(f"'{name}' is a {table_format} table, whose files hold old records too; export it first")
        if not any(step.startswith(("_", ".")) and "=" not in step for step in steps):
            named = (unquote(folder).partition("=") for folder in folders if "=" in folder)
            fields = {field: None if value == _NULL_PARTITION else value for field, _, value in named}
            parts.append(Part(os.path.join(root, path), fields))
    if not parts:
        raise HypercellError(Code.FILE_NOT_FOUND, f"cannot read '{name}': no data file is there")
    if other := next((part for part in parts if suffix_of(part.name) != suffix_of(parts[0].name)), None):
        cause = f"'{name}' has files of several kinds, such as {parts[0].name!r} and {other.name!r}"
        raise bad_input(f"{cause}; choose some with a glob, such as '*.csv' or '**/*.parquet'")
    return parts
