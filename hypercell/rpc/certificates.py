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
from hypercell_idl.roles import CertificateId


class CertificateInfo(NamedTuple):
    name: str
    subject: str
    start: datetime
    expiry: datetime
    authorities: str  # the CA certificates, in PEM


def read_certificate(path: Path) -> CertificateInfo:
    own, *authorities = _load(path)
    if not any(_has_issued(authority, own) for authority in authorities):
        cause = f"{path} must hold a key, its certificate, and then the certificate of the CA that issued that"
        raise HypercellError(Code.BAD_CONFIGURATION, cause)
    trusted = b"".join(authority.public_bytes(serialization.Encoding.PEM) for authority in authorities).decode()
    subject = own.subject.rfc4514_string()
    return CertificateInfo(_name_in(own), subject, own.not_valid_before_utc, own.not_valid_after_utc, trusted)


def read_issued(path: Path, trusted: Path) -> tuple[str, CertificateId, bool]:
    """Return the name and the id of a file's first certificate, and whether that is a CA's. It needs no key.

    It must come from a CA that is in the file `trusted`, directly or through the others in its own file.
    """
    (own, *chain), issuers = _load(path), _load(trusted)
    for link in reversed(chain):
        issuers += [link] * any(_has_issued(issuer, link) for issuer in issuers)
    if not any(_has_issued(issuer, own) for issuer in issuers):
        raise HypercellError(Code.INVALID_ARGUMENT, f"{path} was not issued by this cluster's CA")
    is_authority = any(isinstance(each.value, x509.BasicConstraints) and each.value.ca for each in own.extensions)
    return (
        _name_in(own),
        CertificateId(f"{own.serial_number:X}", int(own.not_valid_before_utc.timestamp())),
        is_authority,
    )


def _load(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(path.read_bytes())
    except OSError as error:
        raise HypercellError(Code.BAD_CONFIGURATION, f"cannot read the certificate {path}: {error.strerror}") from None
    except ValueError:
        raise HypercellError(Code.BAD_CONFIGURATION, f"{path} holds no certificate in PEM") from None


def _name_in(certificate: x509.Certificate) -> str:
    names = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    return str(names[0].value) if len(names) == 1 else certificate.subject.rfc4514_string()


def _has_issued(authority: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True
