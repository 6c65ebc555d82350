"""Cassandra's keywords, and the quoting of names and strings."""

from __future__ import annotations

import re

from hypercell.model.data_types import NATIVE_TYPES


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


RESERVED = _words("""
    add allow alter and apply asc authorize batch begin by columnfamily create delete desc describe drop entries execute
    false from full grant if in index infinity insert into is keyspace limit materialized modify nan norecursive not
    null of on or order primary rename revoke schema select set table to token true truncate unlogged update use using
    view where with
""")
# These may name anything.
FREE = _words("""
    access aggregate aggregates all ann as called cidrs cluster clustering columnfamilies compact contains custom
    datacenters default exists filtering finalfunc frozen function functions group hashed identity initcond input
    internals keys keyspaces language like list login map masked mbean mbeans nologin nosuperuser only options partition
    password per permission permissions replace returns role roles select_masked sfunc static storage stype superuser
    tables trigger tuple type types unmask unset user users values vector
""")
UNRESERVED = FREE.union(NATIVE_TYPES, _words("cast count distinct json key maxwritetime ttl writetime"))
FUNCTION_NAMES = FREE.union(NATIVE_TYPES, _words("count token"))
TYPE_NAMES = FREE | {"key"}
FUTURE_TYPES = _words("bitstring byte complex enum interval macaddr")  # no user type may be called so

_PLAIN = re.compile("[a-z][a-z0-9_]*")


def quote_name(name: str) -> str:
    """Put a name in double quotes if it needs them."""
    return name if _PLAIN.fullmatch(name) and name not in RESERVED else _quoted(name)


def quote_type_name(name: str) -> str:
    if name in FUTURE_TYPES or (name in UNRESERVED and name not in TYPE_NAMES):
        return _quoted(name)
    return quote_name(name)


def quote_string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
