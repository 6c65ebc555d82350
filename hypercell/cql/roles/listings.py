"""LIST and the tables of system_auth, with Cassandra's columns. Each shows only what the user may see."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from hypercell.access.policy import Policy
from hypercell.client.cluster import Cluster
from hypercell.client.roles import read_policy
from hypercell.cql.errors import Unauthorized, shown
from hypercell.cql.results import Columns, Result, Row, Rows, Void, pack_rows
from hypercell.cql.roles.changes import is_superuser, require_role
from hypercell.cql.roles.permissions import PERMISSIONS
from hypercell.cql.schema.schemas import keyspace_of
from hypercell.cql.schema.system_tables import AUTH
from hypercell.cql.syntax import ast
from hypercell.cql.values import from_python
from hypercell.model.data_types import BOOLEAN, TEXT, map_of
from hypercell.model.typed_schema import TypedTable
from hypercell_idl.access import Right

_ROLES = Columns(
    AUTH,
    "roles",
    ("role", "super", "login", "options", "datacenters"),
    (TEXT, BOOLEAN, BOOLEAN, map_of(TEXT, TEXT), TEXT),
)
_NO_OPTIONS: dict[str, str] = {}
_USERS = Columns(AUTH, "users", ("name", "super", "datacenters"), (TEXT, BOOLEAN, TEXT))
_PERMISSIONS = Columns(AUTH, "permissions", ("role", "username", "resource", "permission"), (TEXT,) * 4)


async def list_roles(cluster: Cluster, statement: ast.ListRoles) -> Result:
    policy, of = await read_policy(cluster), statement.of
    names = _names(cluster, policy, of)
    if of is not None and not statement.recursive:
        names = sorted({of, *policy.role(of).member_of})
    rows = [
        (name, policy.granted(name, "/") is Right.ADMIN, policy.role(name).can_login, _NO_OPTIONS, "ALL")
        for name in names
    ]
    return _result(_ROLES, rows)


async def list_users(cluster: Cluster) -> Result:
    policy = await read_policy(cluster)
    names = [name for name in _names(cluster, policy, None) if policy.role(name).can_login]
    return _result(_USERS, [(name, policy.rights_of_role(name).allows(Right.ADMIN, "/"), "ALL") for name in names])


async def list_permissions(cluster: Cluster, statement: ast.ListPermissions, keyspace: str | None) -> Result:
    """As in Cassandra, being a superuser is no permission, and NORECURSIVE leaves out the resources above."""
    policy = await read_policy(cluster)
    names = set(policy.names() if statement.of is None else _names(cluster, policy, statement.of))
    namespaces = _namespaces(statement.resource, keyspace, statement.recursive) if statement.resource else None
    rows = [
        (name, name, _resource(namespace), permission.upper())
        for name, right, namespace in policy.listed()
        if name in names
        and (namespaces is None or namespace in namespaces)
        and (namespace, right) != ("/", Right.ADMIN)
        for permission in PERMISSIONS[right]
        if permission in statement.permissions
    ]
    return _result(_PERMISSIONS, rows)


async def auth_rows(cluster: Cluster, table: TypedTable) -> list[Row]:
    policy = await read_policy(cluster)
    return [
        [
            None if (value := row.get(column.name)) is None else from_python(column.type, value)
            for column in table.columns
        ]
        for row in _auth_rows(policy, _names(cluster, policy, None), table.name)
    ]


def _auth_rows(policy: Policy, names: list[str], table: str) -> Iterator[dict[str, Any]]:
    """A table takes the entries for which it has columns. Those that are not named here are empty."""
    if table == "roles":
        for name, role in zip(names, map(policy.role, names), strict=True):
            yield {
                "role": name,
                "can_login": role.can_login,
                "is_superuser": policy.granted(name, "/") is Right.ADMIN,
                "member_of": set(role.member_of) or None,
                "salted_hash": role.password_hash or None,
            }
    elif table == "role_members":
        yield from ({"role": role, "member": name} for name in names for role in policy.role(name).member_of)
    elif table in ("role_permissions", "resource_role_permissons_index"):
        for name, right, namespace in policy.listed():
            # A deeper namespace would read as a table, and being a superuser is no permission.
            if namespace.count("/") == 1 and (namespace, right) != ("/", Right.ADMIN):
                permissions = {permission.upper() for permission in PERMISSIONS[right]}
                yield {"role": name, "resource": f"data{namespace}".rstrip("/"), "permissions": permissions}


def _names(cluster: Cluster, policy: Policy, of: str | None) -> list[str]:
    """Return the roles that the user may see, or else `of` and the roles that it is a member of."""
    visible = policy.names() if is_superuser(cluster, policy) else sorted(policy.roles)
    if of is None:
        return visible
    if of not in visible and not is_superuser(cluster, policy):
        raise Unauthorized(f"only a superuser may list the roles and permissions of {shown(of)}")
    require_role(policy, of)
    return sorted(policy.included_in(of))


def _namespaces(resource: ast.Resource, keyspace: str | None, with_those_above: bool) -> list[str]:
    match resource.what:
        case "keyspaces":
            return ["/"]
        case "keyspace" | "tables":
            return ["/", f"/{resource.keyspace}"] if with_those_above else [f"/{resource.keyspace}"]
        case "table" if with_those_above:
            return ["/", f"/{keyspace_of(ast.Name(resource.keyspace, resource.name or ''), keyspace)}"]
    return []


def _resource(namespace: str) -> str:
    if namespace == "/":
        return "<all keyspaces>"
    return f"<keyspace {namespace[1:]}>" if namespace.count("/") == 1 else f"<namespace {namespace}>"


def _result(columns: Columns, rows: Sequence[tuple[object, ...]]) -> Result:
    """Cassandra answers an empty list with no columns either."""
    values = [[from_python(type, value) for type, value in zip(columns.types, row, strict=True)] for row in rows]
    return Rows(columns, len(rows), pack_rows(values)) if rows else Void()
