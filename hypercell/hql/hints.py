"""What an error adds about a misspelt name."""

from __future__ import annotations

from hypercell.client.client import Client
from hypercell.model.errors import HypercellError
from hypercell.model.kernels.packing import Families
from hypercell.model.spelling import did_you_mean


def family_hint(name: bytes, families: Families) -> str:
    known = () if name in families.ids else families.ids
    return did_you_mean(name.decode(errors="replace"), map(bytes.decode, known))


async def path_hint(client: Client, path: str, *, of_namespace: bool) -> str:
    """Suggest a similarly named table or namespace in the parent of `path`, if the user may list it."""
    parent, _, name = path.rpartition("/")
    try:
        entries = await client.listing(parent or "/")
    except HypercellError:
        return ""
    return did_you_mean(name, (entry for entry, is_namespace in entries if is_namespace == of_namespace))
