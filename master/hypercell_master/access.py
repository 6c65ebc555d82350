"""Changes to grants and roles, and revocations of certificates."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from hypercell.access.grants import PolicyNodes, RightsRecord, RolesRecord, read_policy_nodes
from hypercell.access.passwords import require_hash
from hypercell.access.policy import Policy
from hypercell.access.rights import NEEDS_TLS, Denied, require_user_name
from hypercell.catalog.connection import Change, Create, Delete, Replace
from hypercell.catalog.records import REVOKED, RIGHTS, ROLES, RevokedRecord
from hypercell.model.errors import Code, HypercellError
from hypercell.model.ranges import Record
from hypercell.rpc.credentials import SERVICE_NAME
from hypercell_idl import roles as calls
from hypercell_idl.access import Right
from hypercell_idl.call import Call
from hypercell_idl.master import SetRight
from hypercell_idl.member import ReloadRights
from hypercell_idl.roles import Role
from hypercell_master.context import Context
from hypercell_master.schemas import Schemas

CLOCK_SKEW_SECONDS = 3600


class Access:
    """A retry, to this master or the next, finds its change made, and tells the range servers again."""

    def __init__(self, context: Context, schemas: Schemas, tell_all: Callable[[Call[None]], Awaitable[None]]) -> None:
        self._context, self._schemas, self._tell_all = context, schemas, tell_all
        self._lock = asyncio.Lock()  # a change may depend on a node that it does not write

    async def set_right(self, call: SetRight) -> None:
        _require_name(call.user)
        await self._change(lambda policy: policy.with_right(call.user, call.namespace, call.right))

    async def replace_right(self, call: calls.ReplaceRight) -> bool:
        def change(policy: Policy) -> Policy:
            if policy.granted(call.name, call.namespace) != call.old:
                return policy
            _require_role(policy, call.name)
            return policy.with_right(call.name, call.namespace, call.new)

        if (call.new or 0) > (call.old or 0):
            self._require_tls()
        return (await self._change(change)).granted(call.name, call.namespace) == call.new

    async def create_role(self, call: calls.CreateRole) -> None:
        def change(policy: Policy) -> Policy:
            if not policy.has(call.name):
                created = policy.with_role(call.name, Role(call.can_login, call.password_hash))
                return created.with_right(call.name, "/", Right.ADMIN if call.is_superuser else None)
            if call.if_not_exists:
                return policy
            why = "" if call.name in policy.roles else ", since it was granted a right; ALTER ROLE gives it a password"
            raise HypercellError(Code.NAME_ALREADY_IN_USE, f"the role {call.name} already exists{why}")

        self._require_tls()
        _require_name(call.name)
        if call.password_hash:
            require_hash(call.password_hash)
        await self._change(change, call.token)

    async def alter_role(self, call: calls.AlterRole) -> None:
        def change(policy: Policy) -> Policy:
            if call.if_exists and not policy.has(call.name):
                return policy
            role = _require_role(policy, call.name)
            can_login = role.can_login if call.can_login is None else call.can_login
            role = replace(role, can_login=can_login, password_hash=call.password_hash or role.password_hash)
            if call.is_superuser not in (None, policy.granted(call.name, "/") is Right.ADMIN):
                policy = policy.with_right(call.name, "/", Right.ADMIN if call.is_superuser else None)
            return policy.with_role(call.name, role)

        self._require_tls()
        if call.password_hash is not None:
            require_hash(call.password_hash)
        await self._change(change)

    async def drop_role(self, call: calls.DropRole) -> None:
        await self._change(lambda policy: policy.without(call.name))

    async def set_membership(self, call: calls.SetMembership) -> None:
        def change(policy: Policy) -> Policy:
            role, member = _require_role(policy, call.role), _require_role(policy, call.member)
            if call.is_member == (call.role in member.member_of):
                return policy
            if call.is_member and call.member in policy.included_in(call.role):
                cause = f"granting {call.role} to {call.member} would make {call.member} a member of itself"
                raise HypercellError(Code.INVALID_ARGUMENT, cause)
            member = replace(member, member_of=tuple(sorted({call.role}.symmetric_difference(member.member_of))))
            # A name that had only grants becomes a role, so that it does not vanish while it has members.
            return policy.with_role(call.role, role).with_role(call.member, member)

        if call.is_member:
            self._require_tls()
        await self._change(change)

    async def restore_roles(self, call: calls.RestoreRoles) -> None:
        """A name that the cluster has granted a right keeps its login, so that whoever restores is not locked out.

        If the backup has that role shut out, its password must not work again, and so is left behind.
        """

        def change(policy: Policy) -> Policy:
            roles = {
                name: Role(member_of=role.member_of) if policy.has(name) and not role.can_login else role
                for name, role in call.roles.items()
            }
            return policy._replace(roles=roles | policy.roles)

        for name, role in call.roles.items():
            _require_name(name)
            if role.password_hash:
                require_hash(role.password_hash)
        await self._change(change)

    async def revoke_certificates(self, call: calls.RevokeCertificates) -> None:
        for name, revoked in call.revoked.items():
            _require_name(name)
            if revoked.older_than and revoked.older_than.start > time.time() + CLOCK_SKEW_SECONDS:
                cause = f"that certificate of {name} is not valid yet, so new ones would count as older than it"
                raise HypercellError(Code.INVALID_ARGUMENT, cause)
        await self._change(lambda policy: policy.with_revoked(call.revoked))

    def _require_tls(self) -> None:
        if self._context.catalog.credentials is None:
            raise Denied(NEEDS_TLS)

    async def _change(self, change: Callable[[Policy], Policy], token: str = "") -> Policy:
        """Return the new policy. A change that would fail if it were repeated has a token."""

        async def plan() -> list[Change]:
            return _changes(nodes, change(nodes.decoded()))

        async with self._lock:
            nodes = await read_policy_nodes(self._context.catalog)
            if token:
                await self._schemas.once(token, plan)
            elif changes := await plan():
                await self._context.incarnation.commit(changes)
            policy = (await read_policy_nodes(self._context.catalog)).decoded()
        await self._tell_all(ReloadRights())
        return policy


def _changes(nodes: PolicyNodes, new: Policy) -> list[Change]:
    def write(node: str, record: Record, stored: tuple[bytes, int] | None) -> Change:
        return Replace(node, record, stored[1]) if stored else Create(node, record)

    old, changes = nodes.decoded(), []
    if new.grants != old.grants:
        changes.append(write(RIGHTS, RightsRecord(new.grants), nodes.rights))
    if new.roles != old.roles:
        changes.append(write(ROLES, RolesRecord(new.roles), nodes.roles) if new.roles else Delete(ROLES))
    if new.revoked != old.revoked:
        changes.append(write(REVOKED, RevokedRecord(new.revoked), nodes.revoked))
    return changes


def _require_name(name: str) -> None:
    require_user_name(name)
    if name == SERVICE_NAME:
        raise HypercellError(Code.INVALID_ARGUMENT, f"{SERVICE_NAME} is no user, and always has every right")


def _require_role(policy: Policy, name: str) -> Role:
    require_user_name(name)
    if not policy.has(name):
        raise HypercellError(Code.INVALID_ARGUMENT, f"there is no role {name}")
    return policy.role(name)
