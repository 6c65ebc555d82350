"""Calls about roles. They carry a password's hash, never the password.

Each change returns once every range server follows it.
"""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Struct

from hypercell_idl.access import LOGGED_IN, Right, on_namespace
from hypercell_idl.call import AdminCall, Call

Granted = dict[str, dict[str, Right]]  # by name, and then by namespace


class Role(Struct, frozen=True, omit_defaults=True):
    """The defaults describe a name that has only grants and a certificate."""

    can_login: bool = True
    password_hash: str = ""  # bcrypt
    member_of: tuple[str, ...] = ()  # the roles whose rights it has too


class CertificateId(NamedTuple):
    """Not a digest: anyone can alter an ECDSA signature, and so the digest, and leave the certificate valid."""

    serial: str  # in upper-case hexadecimal, without leading zeros
    start: int  # the Unix time from which it is valid


class Revoked(Struct, frozen=True, omit_defaults=True):
    """The certificates of one name that are shut out."""

    serials: tuple[str, ...] = ()
    older_than: CertificateId | None = None  # all others that do not start later than this one

    def covers(self, certificate: CertificateId) -> bool:
        kept = self.older_than
        is_older = kept is not None and certificate.start <= kept.start and certificate != kept
        return is_older or certificate.serial in self.serials

    def joined(self, other: Revoked) -> Revoked:
        """Return what covers exactly the certificates that either does."""
        limits = sorted(filter(None, (self.older_than, other.older_than)), key=lambda each: each.start)
        kept = limits[-1] if limits else None
        contested = {kept.serial} if kept and limits[0].start == kept.start and limits[0] != kept else set()
        return Revoked(tuple(sorted({*self.serials, *other.serials, *contested})), kept)


class ReadPolicy(Call[tuple[Granted, dict[str, Role], dict[str, Revoked]]]):
    """The grants, the roles and the revocations that the caller may see. Masters and range servers answer it alike."""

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


class RevokeCertificates(AdminCall[None]):
    """Add to the revocations, by name. Nothing takes one back."""

    revoked: dict[str, Revoked]
