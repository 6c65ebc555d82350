"""A process's credentials: one PEM file with its key, its certificate and the CA's certificate.

A certificate's common name identifies its holder. All services use the name `hypercell-service`, and a server's
certificate must have it as a DNS name. So a user cannot impersonate a service, and no certificate is tied to a machine.

A user may show no certificate, and log in with a password. It then needs only the CA's certificate.
"""

from __future__ import annotations

import asyncio
import copy
import os
import ssl
import time
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import KIB
from hypercell_idl.member import LogIn
from hypercell_idl.roles import CertificateId

SERVICE_NAME = "hypercell-service"
CERT_VARIABLE = "HYPERCELL_CERT"
ANONYMOUS = ""  # the user of a connection that has shown no certificate and has not logged in; it has no right
MAX_ANONYMOUS_BYTES = 16 * KIB  # of a message on such a connection; a longer one ends it
HANDSHAKE_SECONDS = 10.0
MAX_EXPIRY_WARNING = timedelta(days=30)  # warn min(this, lifetime / 4) before a certificate expires


class Peer(NamedTuple):
    """The other end of a connection."""

    name: str
    subject: str  # in RFC 2253 form, as ZooKeeper's ACLs use it
    certificate: CertificateId | None = None

    @property
    def user(self) -> str | None:
        """The user for authorization; None for a service, which has all rights."""
        if (self.name, self.subject) == (SERVICE_PEER.name, SERVICE_PEER.subject):
            return None
        name = self.name if self.name != SERVICE_NAME else self.subject
        return stamped(name, "#{}@{}".format(*self.certificate)) if name and self.certificate else name


SERVICE_PEER = Peer(SERVICE_NAME, f"CN={SERVICE_NAME}")
_ABBREVIATIONS = {
    "commonName": "CN",
    "countryName": "C",
    "domainComponent": "DC",
    "localityName": "L",
    "organizationName": "O",
    "organizationalUnitName": "OU",
    "stateOrProvinceName": "ST",
}


def peer_of(tls: ssl.SSLObject | ssl.SSLSocket | None) -> Peer:
    """Without TLS, peers cannot be identified, and each counts as a service."""
    if tls is None:
        return SERVICE_PEER
    certificate: Any = tls.getpeercert() or {}
    parts = [(_ABBREVIATIONS.get(key, key), value) for part in certificate.get("subject", ()) for key, value in part]
    subject = ",".join(f"{key}={value}" for key, value in reversed(parts))
    names = [value for key, value in parts if key == "CN"]
    if not certificate:
        return Peer(ANONYMOUS, "")
    id = CertificateId(f"{int(certificate['serialNumber'], 16):X}", ssl.cert_time_to_seconds(certificate["notBefore"]))
    return Peer(names[0] if len(names) == 1 else subject, subject, id)


def user_at(transport: asyncio.BaseTransport, credentials: Credentials | None) -> str | None:
    """Return who has connected to a service with these credentials; None for a service."""
    tls = transport.get_extra_info("ssl_object")
    return ANONYMOUS if credentials and tls is None else peer_of(tls).user


def stamped(name: str, stamp: str) -> str:
    """Return a user: a name, and a stamp of its password or certificate (see hypercell/access/policy.py)."""
    return f"{name}\0{stamp}"


def name_of(user: str) -> str:
    return user.rsplit("\0", 1)[0]


def certificate_of(user: str) -> CertificateId | None:
    if not (stamp := user.removeprefix(name_of(user))).startswith("\0#"):
        return None
    serial, _, start = stamp[2:].partition("@")
    return CertificateId(serial, int(start))


def gave_password(user: str) -> bool:
    return user != name_of(user) and certificate_of(user) is None


class Credentials:
    """Its TLS contexts trust the CAs in the file, and no other.

    `server` demands a certificate. `login_server` also admits a client without one, as ANONYMOUS.
    """

    login: LogIn | None = None  # what a connection sends first, if there is no certificate to show

    def __init__(self, path: Path) -> None:
        from hypercell.rpc.certificates import read_certificate  # cryptography is slow to import

        self.path = path.absolute()
        holder = read_certificate(path)
        self.is_service = holder.subject == SERVICE_PEER.subject
        self.user = None if self.is_service else holder.name  # the user whose rights its calls have
        self._expiry = holder.expiry
        self._renewal = holder.expiry - min(MAX_EXPIRY_WARNING, (holder.expiry - holder.start) / 4)
        self.require_unexpired()
        try:
            self.server = self._context(ssl.PROTOCOL_TLS_SERVER, holder.authorities)
            self.login_server = self._context(ssl.PROTOCOL_TLS_SERVER, holder.authorities)
            self.client = self._context(ssl.PROTOCOL_TLS_CLIENT, holder.authorities)
        except ssl.SSLError as error:
            cause = f"{path} lacks the private key of its certificate ({error.reason or error})"
            raise HypercellError(Code.BAD_CONFIGURATION, cause) from None
        self.login_server.verify_mode = ssl.CERT_OPTIONAL
        # No session resumption, so every connection presents its certificate.
        self.server.num_tickets = self.login_server.num_tickets = 0

    def acting_for(self, user: str) -> Credentials:
        """Return a copy of a service's credentials that has only the rights of a user."""
        acting = copy.copy(self)
        acting.user = user
        return acting

    def require_unexpired(self) -> None:
        """A server just disconnects on an expired certificate, so the client has to report the cause."""
        if time.time() > self._expiry.timestamp():
            cause = f"the certificate in {self.path} expired at {self._expiry:%Y-%m-%d %H:%M} UTC"
            raise HypercellError(Code.ACCESS_DENIED, cause)

    def reminder(self, now: float) -> str:
        """Return a warning if the certificate expires soon, else ""."""
        due = now > self._renewal.timestamp()
        return f"the certificate in {self.path.name} expires at {self._expiry:%Y-%m-%d %H:%M} UTC" if due else ""

    def untrusted_error(self, address: str, error: ssl.SSLCertVerificationError) -> HypercellError:
        why = error.verify_message.rstrip(".")
        cause = f"{address} is not a service of the cluster that {self.path} belongs to ({why})"
        return HypercellError(Code.ACCESS_DENIED, cause)

    def _context(self, side: Any, authorities: str) -> ssl.SSLContext:
        context = _strict_context(side)
        context.load_verify_locations(cadata=authorities)
        context.load_cert_chain(self.path, password=b"")
        return context


class PasswordCredentials(Credentials):
    """A client's. `path` is the CA's certificate. The password goes only to a peer that proves to be a service."""

    def __init__(self, name: str, password: str, path: Path) -> None:
        self.path, self.is_service, self.user = path.absolute(), False, name
        self.login = LogIn(name.encode(errors="replace"), password.encode(errors="replace"))
        if not self.login.name or len(self.login.name + self.login.password) > MAX_ANONYMOUS_BYTES // 2:
            raise HypercellError(Code.ACCESS_DENIED, "the name is empty, or it or the password is too long")
        self.client = _strict_context(ssl.PROTOCOL_TLS_CLIENT)
        try:
            self.client.load_verify_locations(path)
        except ssl.SSLError:
            raise HypercellError(Code.BAD_CONFIGURATION, f"{path} holds no certificate in PEM") from None
        except OSError as error:
            cause = f"cannot read the CA's certificate {path}: {error.strerror}"
            raise HypercellError(Code.BAD_CONFIGURATION, cause) from None

    def require_unexpired(self) -> None:
        """A password does not expire."""


def _strict_context(side: Any) -> ssl.SSLContext:
    context = ssl.SSLContext(side)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_mode = ssl.CERT_REQUIRED
    context.hostname_checks_common_name = False
    return context


def find_credentials(cert: str | os.PathLike[str] | None) -> Credentials | None:
    """Load the given file, or else the one that the environment names. With neither, there is no TLS."""
    path = cert or os.environ.get(CERT_VARIABLE)
    return Credentials(Path(path)) if path else None


def serving_with(credentials: Credentials | None) -> dict[str, Any]:
    """Return the options of `create_server` that demand TLS. The server must keep ANONYMOUS in check."""
    return {"ssl": credentials.login_server, "ssl_handshake_timeout": HANDSHAKE_SECONDS} if credentials else {}


def calling_with(credentials: Credentials | None) -> dict[str, Any]:
    """Return the options of `create_connection` that accept only a service."""
    if credentials is None:
        return {}
    credentials.require_unexpired()
    return {"ssl": credentials.client, "server_hostname": SERVICE_NAME, "ssl_handshake_timeout": HANDSHAKE_SECONDS}
