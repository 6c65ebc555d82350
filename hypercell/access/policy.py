"""The grants, the roles and the revoked certificates at one moment, and the rights that follow from them.

A *name* is a role's, or a certificate's. One that has grants but was never created counts as a role that may log in
and has no password. A *superuser* is a name with `admin` on `/`.

A *user* is what a connection is known as: a name, and a stamp of the certificate or the password that proved it. A
gateway passes the whole user on. So when a certificate is revoked or a password is changed, the connections that gave
it lose their rights at every server.
"""

from __future__ import annotations

import hashlib
from typing import NamedTuple

from msgspec.structs import replace

from hypercell.access.rights import Rights
from hypercell.rpc.credentials import ANONYMOUS, certificate_of, gave_password, name_of, stamped
from hypercell_idl.access import Right
from hypercell_idl.roles import CertificateId, Granted, Revoked, Role


class Grant(NamedTuple):
    user: str
    right: Right
    namespace: str


class Policy(NamedTuple):
    """It is never changed in place."""

    grants: Granted
    roles: dict[str, Role]
    revoked: dict[str, Revoked] = {}  # noqa: RUF012 - by name

    def names(self) -> list[str]:
        return sorted(self.grants.keys() | self.roles.keys())

    def has(self, name: str) -> bool:
        return name in self.roles or name in self.grants

    def role(self, name: str) -> Role:
        return self.roles.get(name, Role())

    def listed(self) -> list[Grant]:
        return [
            Grant(name, right, namespace)
            for name, held in sorted(self.grants.items())
            for namespace, right in sorted(held.items())
        ]

    def granted(self, name: str, namespace: str) -> Right | None:
        """Return what was granted to exactly this name on exactly this namespace."""
        return self.grants.get(name, {}).get(namespace)

    def included_in(self, name: str) -> set[str]:
        """Return the name, and every role that it is a member of, directly or not."""
        found, pending = {name}, [name]
        while pending:
            new = set(self.role(pending.pop()).member_of) - found
            found |= new
            pending += new
        return found

    def rights_of_role(self, name: str) -> Rights:
        """Return what it and its roles were granted, whether or not it may log in."""
        held: dict[str, Right] = {}
        for role in self.included_in(name):
            for namespace, right in self.grants.get(role, {}).items():
                held[namespace] = max(right, held.get(namespace, right))
        return Rights(name, held)

    def rights_of_user(self, user: str) -> Rights:
        name = name_of(user)
        if user == ANONYMOUS:
            return Rights(name, {}, "this connection showed no certificate, and has not logged in")
        if lapse := self.lapse_of(user):
            return Rights(name, {}, lapse)
        if not self.role(name).can_login:
            return Rights(name, {}, f"the role {name} may not log in")
        return self.rights_of_role(name)

    def lapse_of(self, user: str) -> str:
        """Return why the certificate or the password that a user gave no longer counts, or "" if it does."""
        name, certificate = name_of(user), certificate_of(user)
        if certificate and self.is_revoked(name, certificate):
            return f"this certificate of {name} has been revoked; ask for a new one"
        if gave_password(user) and user != self.user_with_password(name):
            return f"the password of {name} was changed, or the role was dropped; log in again"
        return ""

    def is_revoked(self, name: str, certificate: CertificateId) -> bool:
        return name in self.revoked and self.revoked[name].covers(certificate)

    def user_with_password(self, name: str) -> str:
        """Return the user that a connection becomes when it gives this name's present password."""
        return stamped(name, hashlib.sha256(self.role(name).password_hash.encode()).hexdigest()[:16])

    def visible_to(self, rights: Rights) -> Policy:
        """All but a superuser see their own roles and those roles' grants, the grants they may change, and no hash."""
        if rights.allows(Right.ADMIN, "/"):
            return self
        own = self.included_in(rights.user)
        grants = {
            name: {where: right for where, right in held.items() if name in own or rights.allows(Right.ADMIN, where)}
            for name, held in self.grants.items()
        }
        roles = {name: replace(self.role(name), password_hash="") for name in own}
        return Policy({name: held for name, held in grants.items() if held}, roles)

    def with_right(self, name: str, namespace: str, right: Right | None) -> Policy:
        held = {where: other for where, other in self.grants.get(name, {}).items() if where != namespace}
        grants = self.grants | {name: (held | {namespace: right}) if right else held}
        return self._replace(grants={name: held for name, held in grants.items() if held})

    def with_role(self, name: str, role: Role) -> Policy:
        return self._replace(roles=self.roles | {name: role})

    def with_revoked(self, more: dict[str, Revoked]) -> Policy:
        joined = {name: self.revoked.get(name, Revoked()).joined(each) for name, each in more.items()}
        return self._replace(revoked=self.revoked | joined)

    def without(self, name: str) -> Policy:
        """Its certificates stay revoked, since the name may be used again."""
        roles = {
            other: replace(role, member_of=tuple(each for each in role.member_of if each != name))
            for other, role in self.roles.items()
            if other != name
        }
        return Policy({other: held for other, held in self.grants.items() if other != name}, roles, self.revoked)
