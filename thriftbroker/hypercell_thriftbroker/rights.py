"""The checks of a user's rights that Thrift methods name in `methods`.

These checks refuse a call before anything is opened or buffered. They are not the only ones: a user's calls go through
a client that acts for that user, so the master and the range servers check again. Only they check HQL statements and
calls on open handles.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from hypercell.access.rights import Rights
from hypercell.client.table import Table
from hypercell_idl.access import Right
from hypercell_thriftbroker.caller import Caller
from hypercell_thriftbroker.codec import Method
from hypercell_thriftbroker.names import path_below

Check = Callable[[Caller, tuple[Any, ...], Rights], None]  # of a call's arguments


def _on_table(right: Right) -> Check:
    return lambda caller, arguments, rights: rights.require_table(right, caller.path(*arguments[:2]))


def admin_of_namespace(caller: Caller, arguments: tuple[Any, ...], rights: Rights) -> None:
    rights.require(Right.ADMIN, path_below("/", arguments[0]))


def any_user(caller: Caller, arguments: tuple[Any, ...], rights: Rights) -> None:
    rights.require_any()


def admin_of_cluster(caller: Caller, arguments: tuple[Any, ...], rights: Rights) -> None:
    rights.require(Right.ADMIN, "/")


read, write, admin_of_table = _on_table(Right.READ), _on_table(Right.WRITE), _on_table(Right.ADMIN)


def cached_tables(caller: Caller, right: Right) -> Callable[[str], Table | None]:
    """For the fast path: return a lookup of the cached tables on which the caller's user has a right."""
    user, grants, cached_table = caller.user, caller.grants, caller.client.cached_table
    if user is None:
        return cached_table
    return lambda path: cached_table(path) if grants.of(user).allows_table(right, path) else None


def guarded(method: Method, check: Check) -> Method:
    """Return a copy of a method that checks its caller's rights first."""

    def admit(caller: Caller, *arguments: Any, **named: Any) -> object:
        assert caller.user is not None
        decide = caller.grants.admit_afresh if check is admin_of_cluster else caller.grants.admit
        return decide(
            caller.user, partial(check, caller, arguments), partial(method.handler, caller, *arguments, **named)
        )

    return method.handled_by(admit)
