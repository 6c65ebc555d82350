"""Calls about roles. They carry a password's hash, never the password.

Each change returns once every range server follows it.
"""

from __future__ import annotations

from msgspec import Struct

from hypercell_idl.access import LOGGED_IN, Right, on_namespace
from hypercell_idl.call import AdminCall, Call

Granted = dict[str, dict[str, Right]]  # by name, and then by namespace


class Role(Struct, frozen=True, omit_defaults=True):
    """The defaults describe a name that has only grants and a certificate."""

    can_login: bool = True
    password_hash: str = ""  # bcrypt
    member_of: tuple[str, ...] = ()  # the roles whose rights it has too


class ReadPolicy(Call[tuple[Granted, dict[str, Role]]]):
    """The grants and the roles that the caller may see. Masters and range servers answer it alike."""

    needs = LOGGED_IN
    repeatable = True


class CreateRole(AdminCall[None]):
    token: str
    name: str
    password_hash: str
    can_login: bool
    is_superuser: bool
    if_not_exists: bool = False


class AlterRole(AdminCall[None]):
    """None leaves a property as it is. A user that logged in with a password may change that one without any right."""

    name: str
    password_hash: str | None = None
    can_login: bool | None = None
    is_superuser: bool | None = None
    if_exists: bool = False


class DropRole(AdminCall[None]):
    """Its grants and its memberships go too. It is no error if there is no such role."""

    name: str


class SetMembership(AdminCall[None]):
    role: str
    member: str
    is_member: bool


class ReplaceRight(Call[bool]):
    """Like `SetRight`, for a role that exists. If its grant is neither `old` nor `new`, do nothing and return False."""

    needs = on_namespace(Right.ADMIN, "namespace")

    name: str
    namespace: str
    old: Right | None
    new: Right | None


class RestoreRoles(AdminCall[None]):
    """Add those of a backup's roles that the cluster lacks."""

    roles: dict[str, Role]
