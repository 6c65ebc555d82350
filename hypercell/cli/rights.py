"""`hypercell grant`, `hypercell revoke` and `hypercell rights`."""

from __future__ import annotations

import argparse
import asyncio

from hypercell.access.rights import Rights
from hypercell.cli.members import call_cluster
from hypercell.client.client import Client
from hypercell.model.errors import Code, HypercellError, ignoring
from hypercell.model.paths import resolve
from hypercell_idl.access import Right


def grant(options: argparse.Namespace) -> None:
    user, namespace = options.user, resolve("/", options.namespace)

    async def work(client: Client) -> None:
        await client.set_right(user, namespace, Right[options.right.upper()])
        await _print_effective_right(client, user, namespace)
        if not await client.namespace_exists(namespace):
            print(f"there is no namespace {namespace} yet")

    asyncio.run(call_cluster(options, work))


def revoke(options: argparse.Namespace) -> None:
    user = options.user

    async def work(client: Client) -> None:
        granted = [each.namespace for each in await client.grants() if each.user == user]
        chosen = granted if options.all else [resolve("/", options.namespace)]
        for namespace in reversed(chosen):  # deepest first: an admin may be revoking its own right
            await client.set_right(user, namespace, None)  # even if absent: an earlier try may be half done
        if not {*chosen} & {*granted}:
            others = f" on {chosen[0]}; its grants are on {', '.join(granted)}" if granted else ""
            raise HypercellError(Code.NOTHING_TO_DO, f"{user} was granted nothing{others}")
        for namespace in chosen:
            await _print_effective_right(client, user, namespace)

    asyncio.run(call_cluster(options, work))


def list_rights(options: argparse.Namespace) -> None:
    async def work(client: Client) -> None:
        for user, right, namespace in await client.grants():
            print(user, right.name.lower(), namespace, sep="\t")

    asyncio.run(call_cluster(options, work))


async def _print_effective_right(client: Client, user: str, namespace: str) -> None:
    """Print the user's effective right, which a grant on a parent namespace may make higher than intended."""
    granted = {}
    with ignoring(Code.ACCESS_DENIED):  # as when an admin has given up its own last right
        granted = {each.namespace: each.right for each in await client.grants() if each.user == user}
    held = max((right for right in Right if Rights(user, granted).allows(right, namespace)), default=None)
    inherited = ", from a namespace above" if held and held != granted.get(namespace) else ""
    print(f"{user} has {f'the {held.name.lower()} right' if held else 'no right'} on {namespace}{inherited}")
