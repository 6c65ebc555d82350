"""What each Thrift method demands of a user, by its handler. One that is not listed is for services only.

This refuses a call before anything is opened or buffered. It is not the last word: a user's calls go through a client
that acts for that user, so the master and the range servers decide again, and decide alone on HQL and open handles.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from hypercell.access.rights import Denied, Rights
from hypercell_idl.access import Right
from hypercell_thriftbroker.api import (
    async_mutators,
    async_scanners,
    atomic,
    futures,
    hql,
    mutators,
    namespaces,
    reads,
    scanners,
    shared_mutators,
    tables,
    unique,
    utilities,
    writes,
)
from hypercell_thriftbroker.caller import Caller
from hypercell_thriftbroker.codec import Handler, Method
from hypercell_thriftbroker.methods import METHODS
from hypercell_thriftbroker.names import path_below

Check = Callable[[Caller, tuple[Any, ...], Rights], None]  # of a call's arguments


def _on_table(right: Right) -> Check:
    return lambda caller, arguments, rights: rights.require_table(right, caller.path(*arguments[:2]))


def _on_namespace(caller: Caller, arguments: tuple[Any, ...], rights: Rights) -> None:
    rights.require(Right.ADMIN, path_below("/", arguments[0]))


def _any_user(caller: Caller, arguments: tuple[Any, ...], rights: Rights) -> None:
    rights.require_any()


def _cluster_admin(caller: Caller, arguments: tuple[Any, ...], rights: Rights) -> None:
    rights.require(Right.ADMIN, "/")


def _services_only(caller: Caller, arguments: tuple[Any, ...], rights: Rights) -> None:
    raise Denied(f"this method is for services only, and {rights.user} is a user")


_DECLARED: list[tuple[Check, tuple[Handler, ...]]] = [
    (_on_namespace, (namespaces.create, namespaces.drop)),
    (_any_user, (namespaces.open_namespace, namespaces.close, namespaces.exists)),
    (_any_user, (namespaces.listing, namespaces.table_names)),
    (_on_table(Right.ADMIN), (tables.create, tables.alter, tables.rename, tables.drop)),
    (_on_table(Right.READ), (tables.exists, tables.table_id, tables.refresh, tables.splits)),
    (_on_table(Right.READ), (tables.schema, tables.schema_text)),
    (_on_table(Right.READ), (reads.get_row, reads.get_cell, reads.get_cells)),
    (_on_table(Right.READ), (scanners.open_scanner, async_scanners.open_scanner)),
    (_on_table(Right.WRITE), (writes.set_cells, unique.create_cell)),
    (_on_table(Right.WRITE), (atomic.check_and_put, atomic.increment)),
    (_on_table(Right.WRITE), (mutators.open_mutator, async_mutators.open_mutator)),
    (_on_table(Right.WRITE), (shared_mutators.refresh, shared_mutators.set_cells)),
    (_any_user, (scanners.close, scanners.next_batch, scanners.next_row)),
    (_any_user, (mutators.set_cells, mutators.flush, mutators.close)),
    (_any_user, (futures.open_future, futures.cancel, futures.close, futures.next_result, futures.state)),
    (_any_user, (async_scanners.cancel, async_scanners.close)),
    (_any_user, (async_mutators.set_cells, async_mutators.flush, async_mutators.cancel, async_mutators.close)),
    (_any_user, (hql.execute, utilities.generate_guid, utilities.error_text, utilities.status)),
    (_cluster_admin, (utilities.shutdown,)),
]
_CHECKS = {handler: check for check, handlers in _DECLARED for handler in handlers}


def check_of(method: Method) -> Check | None:
    handler = method.handler
    while isinstance(handler, partial):
        handler = handler.func
    return _CHECKS.get(handler)


def _guarded(method: Method) -> Method:
    check, handler = check_of(method) or _services_only, method.handler

    def admit(caller: Caller, *arguments: Any, **named: Any) -> object:
        assert caller.user is not None
        decide = caller.grants.admit_afresh if check is _cluster_admin else caller.grants.admit
        return decide(caller.user, partial(check, caller, arguments), partial(handler, caller, *arguments, **named))

    guarded = copy.copy(method)
    guarded.handler = admit
    return guarded


USER_METHODS = {name: _guarded(method) for name, method in METHODS.items()}
