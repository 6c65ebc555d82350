"""`hypercell grant`, `hypercell revoke` and `hypercell rights`."""

from __future__ import annotations

import argparse
import asyncio

from hypercell.access.policy import Policy
from hypercell.cli.members import call_cluster
from hypercell.client.client import Client
from hypercell.client.roles import read_policy
from hypercell.model.errors import Code, HypercellError
from hypercell.model.paths import resolve
from hypercell_idl.access import Right
from hypercell_idl.roles import SetMembership


def grant(options: argparse.Namespace) -> None:
    user, namespace = options.user, resolve("/", options.namespace)

    async def work(client: Client) -> None:
        await client.set_right(user, namespace, Right[options.right.upper()])
        await _print_effective_right(client, user, namespace)
        if not await client.namespace_exists(namespace):
            print(f"there is no namespace {namespace} yet")

    asyncio.run(call_cluster(options, work))


def revoke(options: argparse.Namespace) -> None:
    try:
        _revoke(options)
    except HypercellError as error:
        if any(word.endswith(".pem") for word in (options.user, options.namespace or "")):
            advice = "to shut out a certificate, use `hypercell revoke-cert FILE`"
            raise HypercellError(error.code, f"{error.cause}; {advice}") from None
        raise


def _revoke(options: argparse.Namespace) -> None:
    user = options.user
    if options.namespace is None and not options.all:
        raise HypercellError(Code.INVALID_ARGUMENT, "revoke takes a USER, and a NAMESPACE or --all")

    async def work(client: Client) -> None:
        granted = [each.namespace for each in await client.grants() if each.user == user]
        roles = (await read_policy(client.cluster)).role(user).member_of if options.all else ()
        for role in roles:
            await client.cluster.call_master(SetMembership(role, user, is_member=False))
            print(f"{user} is no longer a member of {role}")
        chosen = granted if options.all else [resolve("/", options.namespace)]
        for namespace in reversed(chosen):  # deepest first: an admin may be revoking its own right
            await client.set_right(user, namespace, None)  # even if absent: an earlier try may be half done
        if not (roles or {*chosen} & {*granted}):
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
    """Print the user's effective right, which a parent namespace or a role may make higher than intended."""
    policy = await read_policy(client.cluster)
    held = policy.rights_of_role(user).on(namespace)
    is_own = held == Policy(policy.grants, {}).rights_of_role(user).on(namespace)
    source = ", from a namespace above" if is_own else ", from one of its roles"
    inherited = source if held != policy.granted(user, namespace) else ""
    print(f"{user} has {f'the {held.name.lower()} right' if held else 'no right'} on {namespace}{inherited}")
