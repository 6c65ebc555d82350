"""A certificate authority. Keys are ECDSA on P-256, which every TLS library takes."""

from __future__ import annotations

import ipaddress
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.credentials import SERVICE_NAME

AUTHORITY_DAYS = 20 * 365
CLOCK_SKEW = timedelta(hours=1)  # a new certificate is valid on a machine whose clock is this far behind
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> None:
        self._key, self._certificate = key, certificate
        self.key_pem, self.certificate_pem = _pem_of(key), certificate.public_bytes(PEM)

    @classmethod
    def new(cls) -> Authority:
        key, name = _new_key(), _named(f"Hypercell CA {secrets.token_hex(4)}")
        draft = _draft(name, name, key, AUTHORITY_DAYS, is_authority=True)
        return cls(key, draft.sign(key, hashes.SHA256()))

    @classmethod
    def load(cls, key_file: Path, certificate_file: Path) -> Authority:
        try:
            key = serialization.load_pem_private_key(key_file.read_bytes(), None)
            certificate = x509.load_pem_x509_certificate(certificate_file.read_bytes())
            if isinstance(key, ec.EllipticCurvePrivateKey) and key.public_key() == certificate.public_key():
                return cls(key, certificate)
        except (ValueError, TypeError):
            pass
        cause = f"{key_file} and {certificate_file} are not the key and the certificate of one CA"
        raise HypercellError(Code.BAD_CONFIGURATION, cause)

    def issue(self, name: str, days: int, hosts: Iterable[str] = ()) -> bytes:
        """Return a PEM file: key, certificate and CA certificate. `hosts` are for clients that check host names."""
        key, uses = _new_key(), [ExtendedKeyUsageOID.CLIENT_AUTH]
        draft = _draft(_named(name), self._certificate.subject, key, days, is_authority=False)
        draft = draft.add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False)
        if name == SERVICE_NAME:
            uses.append(ExtendedKeyUsageOID.SERVER_AUTH)
            every_host = dict.fromkeys([SERVICE_NAME, *LOOPBACK_HOSTS, *hosts])
            draft = draft.add_extension(x509.SubjectAlternativeName(map(_host_name, every_host)), False)
        certificate = draft.add_extension(x509.ExtendedKeyUsage(uses), False).sign(self._key, hashes.SHA256())
        return _pem_of(key) + certificate.public_bytes(PEM) + self.certificate_pem


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, days: int, *, is_authority: bool
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _pem_of(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
