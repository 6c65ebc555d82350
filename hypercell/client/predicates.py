"""Whether a scan's predicates pick rows or cells, and what they look up in secondary indexes."""

from __future__ import annotations

import re
from collections.abc import Mapping

from hypercell.model.scanspec import Match, Pattern, Predicate, ScanSpec
from hypercell.model.schema import Family
from hypercell_idl.rangeserver import IndexKind

_STARTS_WITH_LITERAL = re.compile(rb"\^(?:[^][\\.^$|()?*+{}]|\\[^\w])")
_CERTAIN_LITERAL = re.compile(rb"(?:([^][\\.^$|()?*+{}\x80-\xff])|\\([^\w\x80-\xff]))(?![?*{])")


def picks_rows(spec: ScanSpec, families: Mapping[str, Family]) -> bool:
    """Whether the predicates select whole rows (whose cells the selectors then choose), not just matching cells.

    Hypertable's clients expect rows with an index, and matching cells without one. But matching cells cannot express an
    AND, or a scan that selects other families than it tests.
    """
    if not spec.predicates:
        return False
    if spec.pick_rows or has_conjunction(spec) or all_use_one_index(spec.predicates, families):
        return True
    selected, tested = ({each.family for each in named} for named in (spec.columns, spec.predicates))
    return bool(selected) and (selected != tested or any(column.qualifier for column in spec.columns))


def has_conjunction(spec: ScanSpec) -> bool:
    return spec.and_predicates and any(not predicate.or_previous for predicate in spec.predicates[1:])


def all_use_one_index(predicates: tuple[Predicate, ...], families: Mapping[str, Family]) -> bool:
    """Hypertable's condition for using an index: all predicates test values, or none does, and each has its index."""
    kind = IndexKind.VALUE if any(predicate.value for predicate in predicates) else IndexKind.QUALIFIER
    return bool(predicates) and all(
        predicate.family in families and index_for(predicate, families[predicate.family]) is kind
        for predicate in predicates
    )


def index_for(predicate: Predicate, family: Family) -> IndexKind | None:
    """Return the kind of index that finds the cells which may meet a predicate."""
    if predicate.value and family.value_index and _has_literal_start(predicate.value):
        return IndexKind.VALUE
    if (
        family.qualifier_index
        and _has_literal_start(predicate.qualifier)
        and (predicate.qualifier or not predicate.value)
    ):
        return IndexKind.QUALIFIER
    return None


def index_text(predicate: Predicate, kind: IndexKind) -> tuple[bytes, bool]:
    """Return the prefix of every match, and whether a match must equal it exactly."""
    pattern = (predicate.value if kind is IndexKind.VALUE else predicate.qualifier) or Pattern(Match.PREFIX, b"")
    if pattern.match is not Match.REGEX:
        return pattern.text, pattern.match is Match.EXACT
    prefix, at = b"", len(b"^")
    while b"|" not in pattern.text and (literal := _CERTAIN_LITERAL.match(pattern.text, at)):
        prefix, at = prefix + (literal[1] or literal[2]), literal.end()
    return prefix, False


def _has_literal_start(pattern: Pattern | None) -> bool:
    return pattern is None or pattern.match is not Match.REGEX or bool(_STARTS_WITH_LITERAL.match(pattern.text))
