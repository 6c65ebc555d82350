"""Which function answers each method of the IDL. The names on one line differ only in age or in how they code cells."""

from __future__ import annotations

from functools import partial

from hypercell.errors import Code, HypercellError
from idl import thrift
from thriftbroker.api import hql, mutators, namespaces, reads, scanners, tables, utilities, writes
from thriftbroker.codec import Handler, Method

_HANDLERS: dict[str, Handler] = {
    "namespace_create create_namespace": namespaces.create,
    "namespace_open open_namespace": namespaces.open_namespace,
    "namespace_close close_namespace": namespaces.close,
    "namespace_exists exists_namespace": namespaces.exists,
    "namespace_drop drop_namespace": namespaces.drop,
    "namespace_get_listing get_listing": namespaces.listing,
    "get_tables": namespaces.table_names,
    "table_create": tables.create,
    "table_drop drop_table": tables.drop,
    "table_exists exists_table": tables.exists,
    "table_get_id get_table_id": tables.table_id,
    "refresh_table": tables.refresh,
    "table_get_schema get_schema": tables.schema,
    "table_get_schema_str get_schema_str": partial(tables.schema_text, with_ids=False),
    "table_get_schema_str_with_ids get_schema_str_with_ids": partial(tables.schema_text, with_ids=True),
    "table_get_splits get_table_splits": tables.splits,
    "scanner_open open_scanner": scanners.open_scanner,
    "scanner_close close_scanner": scanners.close,
    "scanner_get_cells scanner_get_cells_as_arrays scanner_get_cells_serialized": scanners.next_batch,
    "next_cells next_cells_as_arrays next_cells_serialized": scanners.next_batch,
    "scanner_get_row scanner_get_row_as_arrays scanner_get_row_serialized": scanners.next_row,
    "next_row next_row_as_arrays next_row_serialized": scanners.next_row,
    "get_row get_row_as_arrays get_row_serialized": reads.get_row,
    "get_cell": reads.get_cell,
    "get_cells get_cells_as_arrays get_cells_serialized": reads.get_cells,
    "set_cell set_cell_as_array set_cells set_cells_as_arrays set_cells_serialized": writes.set_cells,
    "mutator_open open_mutator": mutators.open_mutator,
    "mutator_set_cell mutator_set_cell_as_array": mutators.set_cells,
    "mutator_set_cells mutator_set_cells_as_arrays mutator_set_cells_serialized": mutators.set_cells,
    "mutator_flush flush_mutator": mutators.flush,
    "mutator_close close_mutator": mutators.close,
    "hql_exec hql_exec2 hql_exec_as_arrays hql_query hql_query2 hql_query_as_arrays": hql.execute,
    "generate_guid": utilities.generate_guid,
    "error_get_text": utilities.error_text,
    "status": utilities.status,
}


def _refuse(name: str, *_: object) -> None:
    raise HypercellError(Code.NOT_IMPLEMENTED, f"the method {name} is not implemented")


def _methods() -> dict[bytes, Method]:
    handlers: dict[str, Handler] = {name: partial(_refuse, name) for name in thrift.hql.HqlService.thrift_services}
    handlers |= {name: handler for names, handler in _HANDLERS.items() for name in names.split()}
    return {name.encode(): Method(name, handler) for name, handler in handlers.items()}


METHODS = _methods()
