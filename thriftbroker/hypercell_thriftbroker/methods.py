"""Each method of the IDL: the right that it needs, and the function that answers it.

The names on one line are aliases, or differ only in how they encode cells.
"""

from __future__ import annotations

from functools import partial

from hypercell_thriftbroker import rights
from hypercell_thriftbroker.api import (
    async_mutators,
    async_scanners,
    atomic,
    futures,
    hql,
    logins,
    mutators,
    namespaces,
    reads,
    scanners,
    shared_mutators,
    tables,
    utilities,
    writes,
)
from hypercell_thriftbroker.codec import Handler, Method
from hypercell_thriftbroker.fast_path import Kind, Shortcut

_HANDLERS: dict[rights.Check, dict[str, Handler]] = {
    rights.admin_of_namespace: {
        "namespace_create create_namespace": namespaces.create,
        "namespace_drop drop_namespace": namespaces.drop,
    },
    rights.any_user: {
        "namespace_open open_namespace": namespaces.open_namespace,
        "namespace_close close_namespace": namespaces.close,
        "namespace_exists exists_namespace": namespaces.exists,
        "namespace_get_listing get_listing": namespaces.listing,
        "get_tables": namespaces.table_names,
        "scanner_close close_scanner": scanners.close,
        "scanner_get_cells scanner_get_cells_as_arrays scanner_get_cells_serialized": scanners.next_batch,
        "next_cells next_cells_as_arrays next_cells_serialized": scanners.next_batch,
        "scanner_get_row scanner_get_row_as_arrays scanner_get_row_serialized": scanners.next_row,
        "next_row next_row_as_arrays next_row_serialized": scanners.next_row,
        "mutator_set_cell mutator_set_cell_as_array": mutators.set_cells,
        "mutator_set_cells mutator_set_cells_as_arrays mutator_set_cells_serialized": mutators.set_cells,
        "mutator_flush flush_mutator": mutators.flush,
        "mutator_close close_mutator": mutators.close,
        "future_open open_future": futures.open_future,
        "future_cancel cancel_future": futures.cancel,
        "future_close close_future": futures.close,
        "future_get_result future_get_result_as_arrays future_get_result_serialized": futures.next_result,
        "get_future_result get_future_result_as_arrays get_future_result_serialized": futures.next_result,
        "future_is_empty": partial(futures.state, name="is_empty"),
        "future_is_full": partial(futures.state, name="is_full"),
        "future_is_cancelled": partial(futures.state, name="cancelled"),
        "future_has_outstanding": partial(futures.state, name="has_outstanding"),
        "async_scanner_cancel cancel_scanner_async": async_scanners.cancel,
        "async_scanner_close close_scanner_async": async_scanners.close,
        "async_mutator_set_cell async_mutator_set_cell_as_array async_mutator_set_cells": async_mutators.set_cells,
        "async_mutator_set_cells_as_arrays async_mutator_set_cells_serialized": async_mutators.set_cells,
        "set_cell_async set_cell_as_array_async set_cells_async": async_mutators.set_cells,
        "set_cells_as_arrays_async set_cells_serialized_async": async_mutators.set_cells,
        "async_mutator_flush flush_mutator_async": async_mutators.flush,
        "async_mutator_cancel cancel_mutator_async": async_mutators.cancel,
        "async_mutator_close close_mutator_async": async_mutators.close,
        "hql_exec hql_exec2 hql_exec_as_arrays hql_query hql_query2 hql_query_as_arrays": hql.execute,
        "generate_guid": utilities.generate_guid,
        "error_get_text": utilities.error_text,
        "status": utilities.status,
        "login": logins.needless,
    },
    rights.admin_of_cluster: {
        "shutdown": utilities.shutdown,
    },
    rights.admin_of_table: {
        "table_create": tables.create,
        "table_alter": tables.alter,
        "table_rename rename_table": tables.rename,
        "table_drop drop_table": tables.drop,
    },
    rights.read: {
        "table_exists exists_table": tables.exists,
        "table_get_id get_table_id": tables.table_id,
        "refresh_table": tables.refresh,
        "table_get_schema get_schema": tables.schema,
        "table_get_schema_str get_schema_str": partial(tables.schema_text, with_ids=False),
        "table_get_schema_str_with_ids get_schema_str_with_ids": partial(tables.schema_text, with_ids=True),
        "table_get_splits get_table_splits": tables.splits,
        "scanner_open open_scanner": scanners.open_scanner,
        "get_row get_row_as_arrays get_row_serialized": reads.get_row,
        "get_cell": reads.get_cell,
        "get_cells get_cells_as_arrays get_cells_serialized": reads.get_cells,
        "async_scanner_open open_scanner_async": async_scanners.open_scanner,
    },
    rights.write: {
        "set_cell set_cell_as_array set_cells set_cells_as_arrays set_cells_serialized": writes.set_cells,
        "check_and_put": atomic.check_and_put,
        "increment": atomic.increment,
        "mutator_open open_mutator": mutators.open_mutator,
        "shared_mutator_refresh refresh_shared_mutator": shared_mutators.refresh,
        "shared_mutator_set_cell shared_mutator_set_cell_as_array": shared_mutators.set_cells,
        "shared_mutator_set_cells shared_mutator_set_cells_as_arrays": shared_mutators.set_cells,
        "offer_cell offer_cell_as_array offer_cells offer_cells_as_arrays": shared_mutators.set_cells,
        "async_mutator_open open_mutator_async": async_mutators.open_mutator,
        "create_cell_unique": atomic.create_cell_unique,
    },
}
_DECLARED = [
    (name, check, handler)
    for check, group in _HANDLERS.items()
    for names, handler in group.items()
    for name in names.split()
]
METHODS = {name.encode(): Method(name, handler) for name, _, handler in _DECLARED}
USER_METHODS = {name.encode(): rights.guarded(METHODS[name.encode()], check) for name, check, _ in _DECLARED}
_FAST: dict[Handler, Kind] = {
    reads.get_row: Kind.GET_ROW,
    reads.get_cell: Kind.GET_CELL,
    writes.set_cells: Kind.SET_CELLS,
}
SHORTCUTS = {name: Shortcut(_FAST[each.handler], each) for name, each in METHODS.items() if each.handler in _FAST}
ANONYMOUS_METHODS = {name: method.handled_by(logins.missing) for name, method in METHODS.items()}
