"""The engine's view of a schema, and the history of each family's TTL and MAX_VERSIONS.

The one family of a typed table has the history of `gc_grace_seconds` in place of a TTL.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple
from weakref import WeakValueDictionary

from hypercell.model.group_format import GroupFormat
from hypercell.model.kernels.packing import Families
from hypercell.model.ranges import Rule
from hypercell.model.regexps import compile_regex
from hypercell.model.schema import Family, Schema
from hypercell.typed.kernels.row_layout import RowLayout
from hypercell_idl.rangeserver import IndexKind, ScanFilter
from hypercell_rangeserver.engine.index_lookups import indexes_of
from hypercell_rangeserver.engine.kernels.row_terms import RowTerms
from hypercell_rangeserver.engine.kernels.selection import Selection
from hypercell_rangeserver.engine.kernels.view_projection import Projection

MAX_PAST_GRACES = 64  # of a typed table; the oldest that is kept also stands for those before it
LEAST_VIEW_GRACE_SECONDS = 3600  # a view's tombstone must outlast an earlier update that is still on its way

Rules = dict[int, tuple[Rule, ...]]  # by family id, oldest first


class Group(NamedTuple):
    number: int  # its index in a cell cache
    name: str
    families: list[Family]
    ids: frozenset[int]
    format: GroupFormat
    indexes: tuple[tuple[int, int], ...]  # family id, or column id in a typed table, and kind


class Layout:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.generation = schema.generation
        self.families = Families(schema)
        self.rows = RowLayout(schema.typed) if schema.typed else None
        self.is_view = bool(schema.typed and schema.typed.view)
        self.views = [Projection(self.rows, view) for view in schema.views] if self.rows else []
        self.groups: list[Group] = []  # those that have a live family
        for group in schema.groups:
            if live := [family for family in group.families if not family.deleted]:
                ids = frozenset(family.id for family in live)
                format = GroupFormat.of(group.options)
                indexes = indexes_of(schema.typed) if schema.typed else tuple(_indexes(live))
                self.groups.append(Group(len(self.groups), group.name, live, ids, format, indexes))
        self.indexes = [index for group in self.groups for index in group.indexes]
        self.terms = self.new_terms()  # for reads
        self.by_id = {family.id: family for family in schema.families}
        latest = ScanFilter({family.id: [] for family in schema.families}, versions=1)
        self.latest_versions = Selection(latest, compile_regex)
        self._latest_of: dict[int, Selection] = {}

    def latest_versions_of(self, family: int) -> Selection:
        """Like `latest_versions`, for one family. If there is no such family, it selects nothing."""
        if family not in self._latest_of:
            latest = ScanFilter({family: []} if family in self.by_id else {}, versions=1)
            self._latest_of[family] = Selection(latest, compile_regex)
        return self._latest_of[family]

    def new_terms(self) -> RowTerms | None:
        """Return what a cache or a store of a typed table needs for its indexes, if there are any."""
        return RowTerms(self.rows, tuple(self.indexes)) if self.rows and self.indexes else None

    @staticmethod
    def of(schema: Schema) -> Layout:
        """Return the shared Layout of a schema. It is freed with the last range that uses it."""
        return _IN_USE.get(schema) or _IN_USE.setdefault(schema, Layout(schema))


_IN_USE: WeakValueDictionary[Schema, Layout] = WeakValueDictionary()


def _indexes(families: list[Family]) -> Iterator[tuple[int, int]]:
    for family in families:
        if family.value_index:
            yield family.id, IndexKind.VALUE.value
        if family.qualifier_index:
            yield family.id, IndexKind.QUALIFIER.value


def rules_after_alter(rules: Rules, schema: Schema, revision: int) -> Rules:
    altered: Rules = {}
    for family in schema.families:
        history = rules.get(family.id, ())
        limits = family.options.max_versions or 0, family.options.ttl or 0
        if schema.typed:
            grace = max(schema.typed.options.gc_grace_seconds, LEAST_VIEW_GRACE_SECONDS if schema.typed.view else 0)
            history, limits = history[-MAX_PAST_GRACES:], (0, grace)
        altered[family.id] = history if history and history[-1][1:] == limits else (*history, (revision, *limits))
    return altered


def graces_of(rules: Rules, schema: Schema) -> list[tuple[int, int]]:
    """Return each `gc_grace_seconds` of a typed table, with the revision from which it holds."""
    [history] = (rules or rules_after_alter({}, schema, 0)).values()
    return [(revision, seconds) for revision, _, seconds in history]


def rules_from(rules: Rules, families: Iterable[int], revision: int) -> Rules:
    """Forget the rules of these families that had been replaced by the time of `revision`."""
    return rules | {family: _from(rules[family], revision) for family in families if family in rules}


def rules_between(rules: Mapping[int, tuple[Rule, ...]], first: int, last: int) -> Rules:
    """Return only the rules that held at some time from `first` to `last`."""
    kept = {family: _from(history, first) for family, history in rules.items()}
    return {family: (rules[0], *(rule for rule in rules[1:] if rule[0] <= last)) for family, rules in kept.items()}


def _from(history: tuple[Rule, ...], revision: int) -> tuple[Rule, ...]:
    replaced = sum(since <= revision for since, _, _ in history[1:])
    return history[replaced:]
