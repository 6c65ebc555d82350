"""Reads X.509 certificates."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.x509.oid import NameOID

from hypercell.model.errors import Code, HypercellError


class CertificateInfo(NamedTuple):
    name: str
    subject: str
    start: datetime
    expiry: datetime
    authorities: str  # the CA certificates, in PEM


def read_certificate(path: Path) -> CertificateInfo:
    try:
        own, *authorities = x509.load_pem_x509_certificates(path.read_bytes())
    except OSError as error:
        raise HypercellError(Code.BAD_CONFIGURATION, f"cannot read the certificate {path}: {error.strerror}") from None
    except ValueError:
        raise HypercellError(Code.BAD_CONFIGURATION, f"{path} holds no certificate in PEM") from None
    if not any(_has_issued(authority, own) for authority in authorities):
        cause = f"{path} must hold a key, its certificate, and then the certificate of the CA that issued that"
        raise HypercellError(Code.BAD_CONFIGURATION, cause)
    subject, names = own.subject.rfc4514_string(), own.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    trusted = b"".join(authority.public_bytes(serialization.Encoding.PEM) for authority in authorities).decode()
    name = str(names[0].value) if len(names) == 1 else subject
    return CertificateInfo(name, subject, own.not_valid_before_utc, own.not_valid_after_utc, trusted)


def _has_issued(authority: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True
