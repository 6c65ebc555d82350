"""The columns that a new table needs for a frame or a file. Every call blocks."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from hypercell.bulk.conversions.scalars import TEXT, literal, pc
from hypercell.bulk.files import FileAccess
from hypercell.bulk.formats import Format
from hypercell.bulk.load_report import Findings
from hypercell.bulk.loadspec import LoadSpec
from hypercell.bulk.typed.arrow_types import cql_type, plain_type
from hypercell.bulk.typed.fitting import fit
from hypercell.bulk.typed.parsing import matches
from hypercell.bulk.typed.record_files import RecordFiles
from hypercell.model import data_types as cql
from hypercell.model.data_types import DataType
from hypercell.model.errors import Code, HypercellError

_NULL = pa.null()
_INTEGER = "0|-?[1-9][0-9]*"  # so not 007, which is no number
_DATE = r"\d{4}-\d\d-\d\d"
_SPELLINGS = {  # the first that all of a field's texts have gives its type
    cql.BIGINT: _INTEGER,
    cql.DOUBLE: r"-?((0|[1-9][0-9]{0,14})|(0|[1-9][0-9]*)(\.[0-9]+(e[-+]?[0-9]+)?|e[-+][0-9]+)|nan|inf)",
    cql.BOOLEAN: "true|false",
    cql.DATE: _DATE,
    cql.TIMESTAMP: rf"{_DATE}([ T]\d\d:\d\d.*)?",
    cql.UUID: "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}


def column_type(field: pa.Field[Any], keyspace: str, table: str) -> DataType:
    try:
        return cql_type(field.type, keyspace, re.sub(r"\W", "_", f"{table}_{field.name}", flags=re.ASCII))
    except ValueError as error:
        cause = f"the field {field.name!r} cannot be a column: {error}; convert it, or name a type in `types`"
        raise HypercellError(Code.BAD_SCHEMA, cause) from None


def file_fields(files: FileAccess, name: str, spec: LoadSpec, known: Iterable[str]) -> pa.Schema:
    """`known` names help to find a header. Text is read to its end, so that a field's type holds all its values."""
    types: dict[str, Any] = {}
    candidates: dict[str, list[DataType] | None] = {}  # None while a field has had only nulls

    def narrow(field: str, text: Any) -> None:
        left = candidates.setdefault(field, None)
        if text.null_count < len(text):
            candidates[field] = [type for type in (_SPELLINGS if left is None else left) if _holds(type, text, spec)]

    for file in RecordFiles(files, name, spec, Findings(), [*known]):
        if file.format in (Format.PARQUET, Format.ARROW):
            types |= {field.name: field.type for field in file.data.schema if types.get(field.name, _NULL) == _NULL}
        else:
            for field in file.data.schema.names:
                narrow(field, pa.nulls(0))
            for batch in file.data.batches:
                for field, array in zip(batch.records.schema.names, batch.records.columns, strict=True):
                    narrow(field, array.view(TEXT))
        for field, value in file.part.fields.items():
            narrow(field, pa.nulls(1) if value is None else pa.repeat(literal(value), 1))
    found = {field: plain_type(left[0]) if left else TEXT for field, left in candidates.items() if field}
    return pa.schema(found | types)


def _holds(type: DataType, text: Any, spec: LoadSpec) -> bool:
    try:
        return matches(pc.ascii_trim_whitespace(text), f"^({_SPELLINGS[type]})$") and bool(fit(text, type, spec))
    except ValueError:
        return False
