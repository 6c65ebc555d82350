"""`hypercell revoke-cert` and `hypercell revoked`."""

from __future__ import annotations

import argparse
import asyncio
from datetime import UTC, datetime
from pathlib import Path

from hypercell.access.rights import Denied
from hypercell.cli.members import call_cluster
from hypercell.client.client import Client
from hypercell.client.roles import read_policy
from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.certificates import read_issued
from hypercell.rpc.credentials import SERVICE_NAME
from hypercell_idl.access import Right
from hypercell_idl.roles import CertificateId, RevokeCertificates, Revoked


def revoke_cert(options: argparse.Namespace) -> None:
    path: Path = options.file or options.older_than
    if options.excess or not path.exists():
        cause = "revoke-cert takes one certificate's file" if options.excess else f"there is no file {path}"
        advice = "to take back a user's right, use `hypercell revoke USER NAMESPACE`"
        raise HypercellError(Code.INVALID_ARGUMENT, f"{cause}; {advice}")

    async def work(client: Client) -> None:
        if (credentials := client.cluster.catalog.credentials) is None:
            raise Denied("this cluster runs without TLS, so it asks no one for a certificate")
        name, id = _users_certificate(path, credentials.path)
        if options.file:
            revoked, what = Revoked(serials=(id.serial,)), f"the certificate {id.serial} of {name}"
        elif (await read_policy(client.cluster)).is_revoked(name, id):
            raise HypercellError(Code.INVALID_ARGUMENT, f"{path} is revoked itself; issue a new one, and name that")
        else:
            revoked, what = Revoked(older_than=id), f"every certificate of {name} that is older than {path}"
        await client.cluster.call_master(RevokeCertificates({name: revoked}))
        print(f"revoked {what}")
        if options.older_than:
            print(f"the certificate in {path} stays valid: {_described(id)}. If that one leaked, revoke it too")

    asyncio.run(call_cluster(options, work))


def list_revoked(options: argparse.Namespace) -> None:
    async def work(client: Client) -> None:
        policy, credentials = await read_policy(client.cluster), client.cluster.catalog.credentials
        if credentials and credentials.user is not None:  # others would see an empty list
            policy.rights_of_role(credentials.user).require(Right.ADMIN, "/")
        for name, revoked in sorted(policy.revoked.items()):
            for serial in revoked.serials:
                print(name, serial, sep="\t")
            if kept := revoked.older_than:
                print(name, f"older than {_described(kept)}", sep="\t")

    asyncio.run(call_cluster(options, work))


def _described(id: CertificateId) -> str:
    return f"{id.serial}, which is valid from {datetime.fromtimestamp(id.start, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _users_certificate(path: Path, trusted: Path) -> tuple[str, CertificateId]:
    name, id, is_authority = read_issued(path, trusted)
    if is_authority or name == SERVICE_NAME:
        whose = "a CA's" if is_authority else "the services'"
        cause = f"{path} is {whose} certificate, which only a new CA can shut out; docs/security.md has the steps"
        raise HypercellError(Code.INVALID_ARGUMENT, cause)
    return name, id
