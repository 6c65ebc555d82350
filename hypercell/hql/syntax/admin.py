"""Builds the statements that administer a cluster."""

from __future__ import annotations

import re
from typing import NoReturn

from lark import Token

from hypercell.hql import statements
from hypercell.hql.located_errors import StatementError
from hypercell.hql.statements import CompactionKind, Name
from hypercell.hql.syntax.lexer import ENCODING
from hypercell.hql.syntax.literals import BUILDERS, builds, offset_of, parse_error, unquoted
from hypercell.model.errors import Code
from hypercell.model.ranges import END_ROW

# GC is a major compaction that Hypertable skips when it would free little.
_COMPACTIONS: dict[str, CompactionKind] = {"MINOR": "MINOR", "MERGING": "MERGING", "MAJOR": "MAJOR", "GC": "MAJOR"}


BUILDERS.update(
    stop=statements.Stop,
    status=statements.Status,
    table_stats=statements.TableStats,
    server_stats=statements.ServerStats,
    close=statements.Close,
)


@builds
def compaction(_type: Token, _equals: Token, kind: Token) -> CompactionKind:
    return _COMPACTIONS[kind.upper()]


@builds
def compact(kind: CompactionKind | None, table: Name, row: Token | None) -> statements.Compact:
    return statements.Compact(table, kind or "MAJOR", unquoted(row) or None if row else None)


@builds
def show_settings(changed: str | None, pattern: Name | None) -> statements.ShowSettings:
    return statements.ShowSettings(changed is not None, pattern)


@builds
def keyword(token: Token) -> str:
    return token.upper()


@builds
def compact_ranges(kind: CompactionKind | None, *types: str) -> statements.CompactRanges:
    """ROOT and METADATA add nothing, since the catalog has no cell stores."""
    everything = "ALL" in types
    return statements.CompactRanges(kind or "MAJOR", everything or "USER" in types, everything or "SYSTEM" in types)


@builds
def rebuild_indices(kind: str | None, table: Name) -> statements.RebuildIndices:
    return statements.RebuildIndices(table, of_values=kind != "QUALIFIER", of_qualifiers=kind != "VALUE")


@builds
def range_move(table_id: Name, start: Token | None, end: Token, source: Name, target: Name) -> statements.RangeMove:
    last = END_ROW if end.type == "TABLE_END" else unquoted(end)
    return statements.RangeMove(
        table_id, unquoted(start) if start else b"", None if last == END_ROW else last, source, target
    )


@builds
def balance(
    algorithm: Name | None, moves: tuple[statements.RangeMove, ...] | None, seconds: int | None
) -> statements.Balance:
    return statements.Balance(_offloaded(algorithm) if algorithm else (), moves or (), seconds or 0)


def _offloaded(algorithm: Name) -> tuple[Name, ...]:
    """There is one balancer, and it weighs both load and each table's ranges."""
    name, *servers = re.findall(r"[^\s,]+", algorithm.text) or [""]
    if name.lower() not in (("offload",) if servers else ("load", "table_ranges")):
        cause = "an algorithm is load, table_ranges or 'offload SERVER,...'"
        raise StatementError(Code.MASTER_BALANCE_PREVENTED, cause, algorithm.offset)
    return tuple(Name(server, algorithm.offset) for server in servers)


@builds
def set_variables(*values: bool) -> statements.SetReadOnly:
    return statements.SetReadOnly(values[-1])


@builds
def shutdown(word: Token, *_: Token) -> NoReturn:
    raise parse_error("unsupported command: SHUTDOWN; `hypercell down` stops a cluster", offset_of(word))


@builds
def help_topic(topic: Token | None) -> statements.Help:
    return statements.Help(" ".join((topic or "").encode(ENCODING).decode(errors="replace").lower().split()))
