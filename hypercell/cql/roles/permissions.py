"""Translates permissions to rights. What has no exact counterpart is refused."""

from __future__ import annotations

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.schema import is_system_keyspace
from hypercell.cql.syntax import ast
from hypercell_idl.access import Right

# In Cassandra's order.
PERMISSIONS: dict[Right | None, tuple[str, ...]] = {
    None: (),
    Right.READ: ("select",),
    Right.WRITE: ("select", "modify"),
    Right.ADMIN: ("create", "alter", "drop", "select", "modify", "authorize", "unmask", "select_masked"),
}
_MASKING = frozenset({"unmask", "select_masked"})  # no column is masked, so these change nothing
_RIGHTS = {frozenset(permissions) - _MASKING: right for right, permissions in PERMISSIONS.items()}


def namespace_of(statement: ast.GrantPermissions) -> str:
    resource = statement.resource
    if not statement.permissions - _MASKING:
        raise InvalidRequest("masking is not supported")
    if resource.keyspace and is_system_keyspace(resource.keyspace):
        raise InvalidRequest("the system keyspaces take no grants: every role may read them, and none may change them")
    match resource.what:
        case "keyspace":
            return f"/{resource.keyspace}"
        case "tables" if statement.permissions.issubset(PERMISSIONS[Right.WRITE]):
            return f"/{resource.keyspace}"
        case "keyspaces" if statement.revoke:
            return "/"
        case "tables":
            cause = "the right to change a keyspace's tables also covers the keyspace itself; write ON KEYSPACE"
        case "table":
            cause = "a right holds for a whole keyspace, not for one table; write ON KEYSPACE"
        case "keyspaces":
            cause = (
                "a right on all keyspaces would also cover the cell tables of every other namespace; grant on each"
                " keyspace, or if all data is meant, use `hypercell grant NAME read /` (or write), or SUPERUSER = true"
            )
        case "role" | "roles":
            cause = "there are no permissions on roles: superusers manage them"
        case _:
            cause = "there are no permissions on functions, which any role may call, or on MBeans"
    raise InvalidRequest(cause)


def right_after(statement: ast.GrantPermissions, held: Right | None) -> Right | None:
    before = frozenset(PERMISSIONS[held])
    after = (before - statement.permissions if statement.revoke else before | statement.permissions) - _MASKING
    if after not in _RIGHTS:
        listed = ", ".join(name.upper() for name in PERMISSIONS[Right.ADMIN] if name in after)
        raise InvalidRequest(
            f"this would leave the role with {listed}, but on a keyspace a role has either SELECT, or SELECT and"
            " MODIFY, or ALL PERMISSIONS; name several at once, as in GRANT SELECT, MODIFY"
        )
    return _RIGHTS[after]
