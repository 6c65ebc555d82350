"""When a scan's predicates use secondary indexes, and what they look up there."""

from __future__ import annotations

import re
from collections.abc import Mapping

from hypercell.errors import Code
from hypercell.kernels.packing import SchemaMismatch
from hypercell.scanspec import Match, Pattern, Predicate, ScanSpec
from hypercell.schema import Family, Schema
from idl.rangeserver import IndexKind

_STARTS_WITH_LITERAL = re.compile(rb"\^(?:[^][\\.^$|()?*+{}]|\\[^\w])")
_CERTAIN_LITERAL = re.compile(rb"(?:([^][\\.^$|()?*+{}\x80-\xff])|\\([^\w\x80-\xff]))(?![?*{])")


def index_for(predicates: tuple[Predicate, ...], families: Mapping[str, Family]) -> IndexKind | None:
    """Return the kind of index that serves all of the predicates, if one does.

    These are Hypertable's conditions. They matter beyond speed: with an index, predicates pick rows, not cells.
    """
    if not predicates or any(predicate.family not in families for predicate in predicates):
        return None
    if all(predicate.value and families[predicate.family].value_index for predicate in predicates):
        kind = IndexKind.VALUE
    elif all(not predicate.value and families[predicate.family].qualifier_index for predicate in predicates):
        kind = IndexKind.QUALIFIER
    else:
        return None
    patterns = (_indexed_pattern(predicate, kind) for predicate in predicates)
    return kind if all(p.match is not Match.REGEX or _STARTS_WITH_LITERAL.match(p.text) for p in patterns) else None


def require_index_for_all(spec: ScanSpec, schema: Schema) -> None:
    """Refuse a scan that expects all of its conditions to hold, unless an index sees to that.

    Without one, a scan returns each cell that any selector or predicate names. HQL lets that pass.
    """
    if not spec.predicates or index_for(spec.predicates, {family.name: family for family in schema.families}):
        return
    if spec.and_predicates and len(spec.predicates) > 1:
        raise SchemaMismatch(Code.BAD_SCAN_SPEC, "match_all needs an index that serves every test in `where`")
    if any(column.qualifier for column in spec.columns):
        cause = "no index serves `where`, so its tests pick the cells themselves; leave out `columns`"
        raise SchemaMismatch(Code.BAD_SCAN_SPEC, cause)


def index_text(predicate: Predicate, kind: IndexKind) -> tuple[bytes, bool]:
    """Return what every match starts with, and whether it is all of the match."""
    pattern = _indexed_pattern(predicate, kind)
    if pattern.match is not Match.REGEX:
        return pattern.text, pattern.match is Match.EXACT
    prefix, at = b"", len(b"^")
    while b"|" not in pattern.text and (literal := _CERTAIN_LITERAL.match(pattern.text, at)):
        prefix, at = prefix + (literal[1] or literal[2]), literal.end()
    return prefix, False


def _indexed_pattern(predicate: Predicate, kind: IndexKind) -> Pattern:
    return (predicate.value if kind is IndexKind.VALUE else predicate.qualifier) or Pattern(Match.PREFIX, b"")
