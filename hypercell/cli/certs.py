"""`hypercell certs`: a CA, the services' certificate, and one for each user, all in DIR/certs."""

from __future__ import annotations

import argparse
import asyncio
import os
import sys
from pathlib import Path

from hypercell.access.rights import require_user_name
from hypercell.cli.authority import Authority
from hypercell.client.client import Client
from hypercell.client.roles import read_policy
from hypercell.cluster_dir.pidfile import living
from hypercell.cluster_dir.state import read_state, service_cert, warn_if_tls_awaits
from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.certificates import read_issued
from hypercell.rpc.credentials import SERVICE_NAME
from hypercell.runtime.directories import PRIVATE_FOLDER
from hypercell.runtime.settings import Settings

AUTHORITY = "ca"
SECRET, PUBLIC = 0o600, 0o644
ASK_SECONDS = 5  # for connecting to a running cluster, and again for reading its revocations


def make_certs(options: argparse.Namespace) -> None:
    """Create the missing certificates. No file is ever replaced."""
    service = service_cert(options.dir)
    folder = service.parent
    for name in options.users:
        require_user_name(name)
        if name.lower() in (AUTHORITY, SERVICE_NAME):
            raise HypercellError(Code.INVALID_ARGUMENT, f"the name '{name}' is reserved")
    for host in options.host:
        if not host.isascii() or host.split() != [host]:
            raise HypercellError(Code.INVALID_ARGUMENT, f"{host!r} is not a host name in ASCII, or an IP address")
    if options.host and service.exists():
        cause = f"{service} exists, and --host is only for a new one; delete it to have it issued again"
        raise HypercellError(Code.ALREADY_EXISTS, cause)
    for private in (options.dir, folder):
        private.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    authority = _authority(folder)
    kept = [path for name in dict.fromkeys(options.users) if (path := folder / f"{name}.pem").exists()]
    for name in dict.fromkeys([SERVICE_NAME, *options.users]):
        path = folder / f"{name}.pem"
        if not path.exists():
            _create(path, authority.issue(name, options.days, options.host), SECRET)
        elif name != SERVICE_NAME or not options.users:
            print(f"kept {path}; delete it to have it issued again")
    warn_if_tls_awaits(options.dir)
    if kept and living(options.dir):
        _refuse_revoked(options.dir, kept)


def _refuse_revoked(directory: Path, paths: list[Path]) -> None:
    try:
        revoked = asyncio.run(_revoked_among(directory, paths))
    except HypercellError as error:
        print(f"warning: cannot tell whether a kept certificate is revoked: {error.cause}", file=sys.stderr)
        return
    if revoked:
        cause = "; ".join(f"{path} has been revoked" for path in revoked)
        raise HypercellError(Code.ALREADY_EXISTS, f"{cause}; delete what is revoked, and run this again")


async def _revoked_among(directory: Path, paths: list[Path]) -> list[Path]:
    state = read_state(directory)
    if (credentials := state.credentials()) is None:
        return []
    settings = Settings(request_timeout=ASK_SECONDS)
    client = await Client.connect(state.hyperspace, settings, wait=ASK_SECONDS, credentials=credentials)
    try:
        policy = await read_policy(client.cluster)
    finally:
        await client.close()
    issued = {path: read_issued(path, credentials.path) for path in paths}
    return [path for path, (name, id, _) in issued.items() if policy.is_revoked(name, id)]


def _authority(folder: Path) -> Authority:
    key, certificate = folder / f"{AUTHORITY}.key", folder / f"{AUTHORITY}.pem"
    if key.exists() and certificate.exists():
        return Authority.load(key, certificate)
    if found := next(iter([*folder.glob("*.pem"), *folder.glob("*.key")]), None):
        missing = certificate if key.exists() else key
        cause = f"{folder} has {found.name} but no {missing.name}; put that back, or empty the folder for a new CA"
        raise HypercellError(Code.FILE_NOT_FOUND, cause)
    authority = Authority.new()
    _create(key, authority.key_pem, SECRET)
    _create(certificate, authority.certificate_pem, PUBLIC)
    return authority


def _create(path: Path, content: bytes, mode: int) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        try:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        except OSError:
            path.unlink()
            raise
    print(f"made {path}")
