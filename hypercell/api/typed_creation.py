"""Creates a typed table for a data frame or a file."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable, Mapping
from typing import Any, Required

import pyarrow as pa

from hypercell.api.options import check_names
from hypercell.api.typed_options import FileForm, load_spec, names_of
from hypercell.bulk.files import LocalFiles
from hypercell.bulk.readers.frames import read_frame, with_index
from hypercell.bulk.typed.inference import column_type, file_fields
from hypercell.cql.errors import AlreadyExists, InvalidRequest, shown
from hypercell.cql.native.runner import Runner
from hypercell.cql.syntax import quote_name
from hypercell.cql.types import format_type
from hypercell.model.data_types import DataType, Kind
from hypercell.model.paths import parts_of
from hypercell.model.spelling import did_you_mean


class Definition(FileForm, total=False):
    partition_key: Required[str | Iterable[str]]
    clustering_key: str | Iterable[str]
    descending: str | Iterable[str]  # of the clustering key
    types: Mapping[str, str]  # in CQL, for the columns whose types are not to follow from the data
    if_not_exists: bool
    encoding: str | None
    header_line: int | None


async def create(runner: Runner, path: str, like: Any, definition: Definition) -> None:
    check_names(definition, Definition)
    if not (partition := names_of(definition.get("partition_key", ()))):
        raise TypeError("a typed table needs a partition_key")
    clustering, descending = names_of(definition.get("clustering_key", ())), names_of(definition.get("descending", ()))
    if others := {*descending} - {*clustering}:
        raise ValueError(f"descending names {min(others)!r}, which is not in the clustering key")
    schema, (keyspace, *names) = await runner.schema(), parts_of(path) or [""]
    if len(names) != 1 or keyspace not in schema.keyspaces:
        raise InvalidRequest(f"{path} is not in a keyspace; create one with CQL, and use db.namespace(keyspace)")
    if names[0] in schema.tables[keyspace]:
        if definition.get("if_not_exists"):
            return
        raise AlreadyExists(keyspace, names[0])
    given = dict(definition.get("types", {}))
    fields = await asyncio.to_thread(_fields, like, definition, [*partition, *clustering, *given])
    if missing := [name for name in (*partition, *clustering, *given) if name not in fields.names]:
        name = str(missing[0])
        raise InvalidRequest(f"the data has no field {shown(name)}{did_you_mean(name, fields.names)}")
    types = {field.name: column_type(field, keyspace, names[0]) for field in fields if field.name not in given}
    for part in dict.fromkeys(part for type in types.values() for part in type.walk() if part.kind is Kind.USER):
        known = schema.keyspaces[keyspace].types_by_name.get(part.name)
        if not (known and known.freeze() == part):
            await runner.run(_create_type(part), keyspace)
    columns = [f"{quote_name(name)} {given.get(name) or format_type(types[name])}" for name in fields.names]
    key = ", ".join([f"({', '.join(map(quote_name, partition))})", *map(quote_name, clustering)])
    order = ", ".join(f"{quote_name(name)} {'DESC' if name in descending else 'ASC'}" for name in clustering)
    await runner.run(
        f"CREATE TABLE {'IF NOT EXISTS ' * bool(definition.get('if_not_exists'))}{quote_name(names[0])} "
        f"({', '.join(columns)}, PRIMARY KEY ({key})){f' WITH CLUSTERING ORDER BY ({order})' * bool(descending)}",
        keyspace,
    )


def _fields(like: Any, definition: Definition, known: list[str]) -> pa.Schema:
    if isinstance(like, str | os.PathLike):
        return file_fields(LocalFiles(), os.fspath(like), load_spec(definition, Definition), known)
    return (with_index(like, ()) if isinstance(like, pa.Schema) else read_frame(like)).schema


def _create_type(type: DataType) -> str:
    fields = (
        f"{quote_name(name)} {format_type(part)}" for name, part in zip(type.field_names, type.parts, strict=True)
    )
    return f"CREATE TYPE {quote_name(type.name)} ({', '.join(fields)})"
