"""The statements that change roles and grants. A password is hashed here, and goes no further."""

from __future__ import annotations

from hypercell.access.passwords import hash_password, require_hash
from hypercell.access.policy import Policy
from hypercell.access.rights import require_user_name
from hypercell.catalog.records import new_id
from hypercell.client.cluster import Cluster
from hypercell.client.roles import own_name, read_policy
from hypercell.cql.backend import Backend
from hypercell.cql.errors import InvalidRequest, Unauthorized, shown
from hypercell.cql.results import Void
from hypercell.cql.roles.permissions import namespace_of, right_after
from hypercell.cql.syntax import ast
from hypercell_idl import roles as calls
from hypercell_idl.access import Right


async def create_role(cluster: Cluster, statement: ast.CreateRole) -> Void:
    options = statement.options
    _require_supported(statement.name, options)
    _require_superuser(cluster, await read_policy(cluster), "create a role")
    properties = await _password_hash(options) or "", bool(options.login), bool(options.superuser)
    await cluster.call_master(calls.CreateRole(new_id(), statement.name, *properties, statement.if_not_exists))
    return Void()


async def alter_role(cluster: Cluster, statement: ast.AlterRole) -> Void:
    name, options, own = statement.name, statement.options, own_name(cluster)
    _require_supported(name, options)
    if options == ast.RoleOptions():
        raise InvalidRequest("this changes nothing; give PASSWORD, LOGIN or SUPERUSER")
    policy = await read_policy(cluster)
    if name != own or options.login is not None or options.superuser is not None:
        _require_superuser(cluster, policy, "alter a role, apart from its own password")
    if options.superuser is not None and own is not None and name in policy.included_in(own):
        raise Unauthorized("no one may change whether their own role, or one granted to it, is a superuser")
    properties = await _password_hash(options), options.login, options.superuser
    await cluster.call_master(calls.AlterRole(name, *properties, statement.if_exists and name != own))
    return Void()


async def drop_role(cluster: Cluster, statement: ast.DropRole) -> Void:
    _require_superuser(cluster, policy := await read_policy(cluster), "drop a role")
    if statement.name == own_name(cluster):
        raise InvalidRequest("no one may drop their own role")
    if not statement.if_exists:
        require_role(policy, statement.name)
    await cluster.call_master(calls.DropRole(statement.name))
    return Void()


async def grant_role(cluster: Cluster, statement: ast.GrantRole) -> Void:
    role, member = statement.role, statement.grantee
    _require_superuser(cluster, policy := await read_policy(cluster), "grant or revoke a role")
    await cluster.call_master(calls.SetMembership(role, member, not statement.revoke))
    if statement.revoke and role not in policy.role(member).member_of:
        return Void((f"{role} was not granted to {member} itself, so nothing was revoked",))
    return Void()


async def grant_permissions(backend: Backend, statement: ast.GrantPermissions) -> Void:
    cluster, name, namespace = backend.client.cluster, statement.grantee, namespace_of(statement)
    require_user_name(name)
    while True:
        policy = await read_policy(cluster)
        if (own := own_name(cluster)) is not None:
            policy.rights_of_role(own).require(Right.ADMIN, namespace)
        old = policy.granted(name, namespace)
        if (namespace, old) == ("/", Right.ADMIN):
            raise InvalidRequest(f"{name} is a superuser; ALTER ROLE with SUPERUSER = false ends that")
        if not statement.revoke:
            await backend.refresh_schema()
            backend.schema.keyspace(namespace[1:])
        new = right_after(statement, old)
        if await cluster.call_master(calls.ReplaceRight(name, namespace, old, new)):
            break
    if statement.revoke and policy.with_right(name, namespace, new).rights_of_role(name).on(namespace) != new:
        return Void((f"{name} still has a greater right on {namespace}, from one of its roles or from /",))
    if statement.revoke and new == old:
        return Void((f"{name} itself was not granted that on {namespace}, so nothing was revoked",))
    return Void()


def require_role(policy: Policy, name: str) -> None:
    if not policy.has(name):
        raise InvalidRequest(f"there is no role {shown(name)}")


def is_superuser(cluster: Cluster, policy: Policy) -> bool:
    return (own := own_name(cluster)) is None or policy.rights_of_role(own).allows(Right.ADMIN, "/")


def _require_superuser(cluster: Cluster, policy: Policy, action: str) -> None:
    """The master checks it again. This gives a clearer error, and no hash is computed in vain."""
    if not is_superuser(cluster, policy):
        raise Unauthorized(f"only a superuser may {action}")


def _require_supported(name: str, options: ast.RoleOptions) -> None:
    require_user_name(name)
    if options.options:
        raise InvalidRequest("a role's OPTIONS are not supported")
    if options.datacenters or options.cidrs:
        raise InvalidRequest("limiting a role to data centres or to CIDR groups is not supported")


async def _password_hash(options: ast.RoleOptions) -> str | None:
    if options.hashed_password is not None:
        require_hash(options.hashed_password)
    return options.hashed_password if options.password is None else await hash_password(options.password.encode())
