"""The rules for the names in a schema."""

from __future__ import annotations

import re
from collections.abc import Iterable

from hypercell.cql.errors import ConfigurationError, InvalidRequest, shown

MAX_KEYSPACE_CHARACTERS = 48
MAX_TABLE_CHARACTERS = 222
MAX_NAME_BYTES = 0xFFFF  # of a column, a type or a field; the protocol can carry no more


def check_keyspace_name(name: str) -> None:
    if cause := _fault("keyspace", name, MAX_KEYSPACE_CHARACTERS):
        raise InvalidRequest(cause)


def check_table_name(name: str) -> None:
    if cause := _fault("table", name, MAX_TABLE_CHARACTERS):
        raise ConfigurationError(cause)


def check_names(what: str, names: Iterable[str]) -> None:
    """Refuse a name that is too long, or that comes twice."""
    seen = set()
    for name in names:
        if len(name.encode()) > MAX_NAME_BYTES:
            raise InvalidRequest(f"the name of {what} {shown(name)} is longer than {MAX_NAME_BYTES} bytes")
        if name in seen:
            raise InvalidRequest(f"{what} {shown(name)} would be there twice")
        seen.add(name)


def _fault(what: str, name: str, most: int) -> str | None:
    if len(name) > most or not re.fullmatch("[A-Za-z0-9_]+", name):
        return f"a {what}'s name must be 1 to {most} letters, digits and underscores, which {shown(name)} is not"
    return None
