"""`hypercell password`, by which the first administrator gets a password, and anyone who lost theirs a new one."""

from __future__ import annotations

import argparse
import asyncio
import sys

from hypercell.access.passwords import hash_password
from hypercell.access.rights import NEEDS_TLS, Denied, require_user_name
from hypercell.catalog.records import new_id
from hypercell.cli.members import call_cluster
from hypercell.client.client import Client
from hypercell.client.roles import read_policy
from hypercell.cluster_dir.login import MAX_LINE_BYTES, ask, first_line
from hypercell.model.errors import Code, HypercellError
from hypercell_idl.roles import AlterRole, CreateRole


def set_password(options: argparse.Namespace) -> None:
    require_user_name(name := options.user)

    async def work(client: Client) -> None:
        cluster = client.cluster
        if cluster.catalog.credentials is None:
            raise Denied(NEEDS_TLS)
        password_hash = await hash_password(_new_password(name).encode())
        if (policy := await read_policy(cluster)).has(name):
            await cluster.call_master(AlterRole(name, password_hash, is_superuser=options.superuser or None))
            print(f"set the password of {name}" + ("" if policy.role(name).can_login else ", which may not log in"))
        else:
            await cluster.call_master(CreateRole(new_id(), name, password_hash, True, options.superuser))
            print(f"created the {'superuser' if options.superuser else 'role'} {name}")

    asyncio.run(call_cluster(options, work))


def _new_password(name: str) -> str:
    if not sys.stdin.isatty():
        return first_line(sys.stdin.buffer.readline(MAX_LINE_BYTES))
    if (password := ask(f"New password for {name}: ")) != ask("The same again: "):
        raise HypercellError(Code.INVALID_ARGUMENT, "the two passwords differ")
    return password
