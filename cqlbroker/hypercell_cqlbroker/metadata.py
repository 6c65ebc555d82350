"""The names and types of columns and bind markers, as results carry them."""

from __future__ import annotations

from collections.abc import Iterable

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.prepared import Prepared
from hypercell.cql.results import Columns
from hypercell.cql.types import class_name
from hypercell.model.data_types import DataType, Kind
from hypercell.model.limits import MAX_STATEMENT_BYTES
from hypercell_cqlbroker.kernels.cql_encoder import Metadata
from hypercell_cqlbroker.notation import integer, short, short_bytes, string

MAX_METADATA_BYTES = MAX_STATEMENT_BYTES  # a short statement can name a large type many times
NO_COLUMNS_ID = Columns("", "", (), ()).id

_PREPARED = 4
_ONE_TABLE, _NO_METADATA = 0x01, 0x04
_CUSTOM = 0x00
_TYPE_CODES = {
    Kind.ASCII: 0x01,
    Kind.BIGINT: 0x02,
    Kind.BLOB: 0x03,
    Kind.BOOLEAN: 0x04,
    Kind.COUNTER: 0x05,
    Kind.DECIMAL: 0x06,
    Kind.DOUBLE: 0x07,
    Kind.FLOAT: 0x08,
    Kind.INT: 0x09,
    Kind.TIMESTAMP: 0x0B,
    Kind.UUID: 0x0C,
    Kind.TEXT: 0x0D,
    Kind.VARINT: 0x0E,
    Kind.TIMEUUID: 0x0F,
    Kind.INET: 0x10,
    Kind.DATE: 0x11,
    Kind.TIME: 0x12,
    Kind.SMALLINT: 0x13,
    Kind.TINYINT: 0x14,
    Kind.DURATION: 0x15,
    Kind.LIST: 0x20,
    Kind.MAP: 0x21,
    Kind.SET: 0x22,
    Kind.USER: 0x30,
    Kind.TUPLE: 0x31,
}


def type_option(type: DataType, version: int) -> bytes:
    if type.kind is Kind.VECTOR or (type.kind is Kind.DURATION and version < 5):
        return short(_CUSTOM) + string(class_name(type))
    code, parts = short(_TYPE_CODES[type.kind]), [type_option(part, version) for part in type.parts]
    if type.kind is Kind.USER:
        fields = [string(name) + part for name, part in zip(type.field_names, parts, strict=True)]
        return b"".join([code, string(type.keyspace), string(type.name), short(len(fields)), *fields])
    return b"".join([code, short(len(parts)) if type.kind is Kind.TUPLE else b"", *parts])


def result_metadata(columns: Columns, version: int, *, is_fixed: bool) -> Metadata:
    """`is_fixed` is false for a conditional write, whose columns depend on its outcome."""
    specs = (string(name) + type_option(type, version) for name, type in zip(columns.names, columns.types, strict=True))
    table = string(columns.keyspace) + string(columns.table)
    return Metadata(columns.id if is_fixed else None, len(columns.names), table + _joined(specs))


def prepared_result(prepared: Prepared, metadata: Metadata | None, version: int) -> bytes:
    """Return the reply to PREPARE."""
    ids = short_bytes(prepared.id)
    if version >= 5:
        ids += short_bytes(prepared.columns.id if prepared.columns else NO_COLUMNS_ID)
    columns = integer(_NO_METADATA) + integer(0)
    if metadata:
        columns = integer(_ONE_TABLE) + integer(metadata.width) + metadata.specs
    return integer(_PREPARED) + ids + _markers(prepared, version) + columns


def _markers(prepared: Prepared, version: int) -> bytes:
    markers = prepared.markers
    is_one_table = len({(marker.keyspace, marker.table) for marker in markers}) == 1
    keys = prepared.partition_key_indexes if is_one_table else ()
    head = integer(_ONE_TABLE * is_one_table) + integer(len(markers)) + integer(len(keys)) + b"".join(map(short, keys))
    return head + _joined(
        (b"" if is_one_table and index else string(marker.keyspace) + string(marker.table))
        + string(marker.name)
        + type_option(marker.type, version)
        for index, marker in enumerate(markers)
    )


def _joined(specs: Iterable[bytes]) -> bytes:
    joined = bytearray()
    for spec in specs:
        joined += spec
        if len(joined) > MAX_METADATA_BYTES:
            raise InvalidRequest(f"the names and types of the columns take over {MAX_METADATA_BYTES} bytes")
    return bytes(joined)
