"""Seeded schemas, writes, alterations and scans, for any runner to give both a table and the model.

Everything is valid, and drawn from few enough choices that operations often meet on one cell.
"""

from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from hypercell.model.cells import Flag
from hypercell.model.scanspec import (
    MAX_TIME,
    MIN_TIME,
    CellInterval,
    Column,
    Match,
    Pattern,
    Predicate,
    RowInterval,
    ScanSpec,
)
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, GroupOptions, Schema
from hypercell.model.units import SECOND

ROWS = [b"a", b"a\x01", b"ab", b"a\xff", b"a\xff\x01", b"a\xff\xff", b"b", b"c" * 40, "é".encode(), b"\xff"]
BOUNDS = [*ROWS, b"0", b"aa", b"bb", b"\xff\x01"]  # some rows are never written
QUALIFIERS = [b"", b"a", b"ab", b"b", b"q:1", b"\xff"]
WORDS = [b"", b"red", b"green", b"grey", b"\x00\xff", b"long " * 60]
COUNTER_CHANGES = [
    b"1",
    b"1",
    b"+5",
    b"-3",
    b"70",
    b"=0",
    b"=12",
    b"=-4",
    b"",
    b"010",
    b"0x1f",
    b" 2",
    b"%d" % (2**63 - 1),
]
TTLS = [10, 30, 100, 300, 1000]
MAX_LIVE_FAMILIES = 12
MAX_FAMILIES = 100  # counting dropped ones

KINDS = [
    lambda rng: FamilyOptions(),
    lambda rng: FamilyOptions(max_versions=rng.randint(1, 3)),
    lambda rng: FamilyOptions(ttl=rng.choice(TTLS)),
    lambda rng: FamilyOptions(max_versions=rng.randint(1, 3), ttl=rng.choice(TTLS)),
    lambda rng: FamilyOptions(time_order_desc=True),
    lambda rng: FamilyOptions(time_order_desc=True, max_versions=rng.randint(1, 3)),
    lambda rng: FamilyOptions(time_order_desc=True, ttl=rng.choice(TTLS)),
    lambda rng: FamilyOptions(time_order_desc=True, max_versions=rng.randint(1, 3), ttl=rng.choice(TTLS)),
    lambda rng: FamilyOptions(counter=True),
    lambda rng: FamilyOptions(counter=True, ttl=rng.choice(TTLS)),
]


class Write(NamedTuple):
    """The arguments of `Model.write`, after `now`."""

    row: bytes
    family: str
    qualifier: bytes
    value: bytes
    timestamp: int | None
    flag: Flag


def random_schema(rng):
    """Return a schema whose family ids interleave across its access groups."""
    kinds = rng.sample(KINDS, rng.randint(3, len(KINDS)))
    families = [_indexed(rng, Family(f"f{number}", kind(rng), id=number)) for number, kind in enumerate(kinds, 1)]
    step = rng.randint(1, 3)
    return Schema(tuple(AccessGroup(f"g{at}", tuple(families[at::step]), _group_options(rng)) for at in range(step)))


def random_writes(rng, schema, now, existing=()):
    """Return one batch. Given the model's cells as `existing`, it aims some writes at their very timestamps."""
    return [_write(rng, schema, now, existing) for _ in range(rng.choice([1, 2, 5, 10, 30]))]


def random_check(rng, schema, now, existing):
    """Return the arguments of `Model.check_and_mutate`, after `now`. Most conditions hold."""
    row = _write(rng, schema, now, existing).row
    in_row = [cell for cell in existing if cell.row == row]
    conditions = [_condition(rng, schema, now, in_row) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 4]))]
    writes = [_write(rng, schema, now, existing)._replace(row=row) for _ in range(rng.choice([0, 1, 1, 3, 8]))]
    writes = [write._replace(timestamp=None) if write.flag == Flag.INSERT else write for write in writes]
    return row, conditions, writes


def _condition(rng, schema, now, in_row):
    _, name, qualifier, *_ = rng.choice(in_row) if in_row and rng.random() < 0.7 else _write(rng, schema, now, ())
    family = next((each for each in schema.families if each.name == name), schema.families[0])
    held = [cell.value for cell in in_row if cell[1:3] == (family.name, qualifier)]
    value, relations = rng.choice([None, b"", *held[:1] * 4, *held[1:2]]), ["=", "=", "!="]
    if value is not None and family.options.counter and rng.random() < 0.7:
        value = max(int(value or 0) - rng.choice([0, 0, 1, 20]), -(2**63))
    if value is not None and isinstance(value, int) == bool(family.options.counter):
        relations += ["<", "<=", ">", ">="]
    qualifier = None if not qualifier and rng.random() < 0.5 else qualifier  # a bare family
    return family.name, qualifier, rng.choice(relations), value


def random_rows(rng):
    """Return the intervals of a range delete. Most have two bounds, so that something is left."""
    choices = [_row_interval(rng) for _ in range(rng.choice([1, 1, 2]))]
    return [each for each in choices if each.start and each.end] or choices[:1]


def random_alter(rng, schema):
    """Return `schema` with one change. A new family has id 0."""
    families = [family for group in schema.groups for family in group.families]
    family = rng.choice(schema.families)
    action = rng.choice(
        ["ttl", "ttl", "ttl", "versions", "versions", "versions", "add", "drop", "rename", "index", "index"]
    )
    if action == "add" and len(schema.families) < MAX_LIVE_FAMILIES and len(families) < MAX_FAMILIES:
        host, new = rng.choice(schema.groups), Family(_free_name(schema), rng.choice(KINDS)(rng))
        groups = (replace(g, families=(*g.families, new)) if g is host else g for g in schema.groups)
        return replace(schema, groups=tuple(groups))
    if action == "drop" and len(schema.families) > 2:
        changed = replace(family, deleted=True)
    elif action == "index":
        changed = _indexed(rng, family)
    elif action == "rename":
        changed = replace(family, name=_free_name(schema))
    elif action == "versions" and not family.options.counter:
        changed = _with_another(rng, family, "max_versions", [0, 1, 2, 3, 5])
    else:
        changed = _with_another(rng, family, "ttl", [0, *TTLS])
    groups = (replace(g, families=tuple(changed if f is family else f for f in g.families)) for g in schema.groups)
    return replace(schema, groups=tuple(groups))


def random_spec(rng, schema, now):
    """Return a scan. Each option is rare enough that most scans find something."""

    def sometimes(chance, *choices):
        return rng.choice(choices) if rng.random() < chance else type(choices[0])()

    window = sorted(rng.sample([MIN_TIME, MAX_TIME, *sorted({_timestamp(rng, now) for _ in range(2)})], 2))
    return ScanSpec(
        **_intervals(rng, schema),
        **_selection(rng, schema),
        **({"start_time": window[0], "end_time": window[1]} if rng.random() < 0.3 else {}),
        **{rng.choice(["row_offset", "cell_offset"]): sometimes(0.25, 1, 2, 5)},  # they exclude each other
        versions=sometimes(0.4, 1, 1, 2, 3),
        row_regexp=sometimes(0.12, b"^a", b"b$", b"^.$", b"[b-z]", "é".encode()),
        value_regexp=sometimes(0.12, b"e", b"^gre[ey]", b"[0-4]$", b"^$"),
        row_limit=sometimes(0.25, 1, 2, 4),
        cell_limit=sometimes(0.2, 1, 3, 10),
        cell_limit_per_family=sometimes(0.2, 1, 2, 3),
        keys_only=sometimes(0.15, True),
        and_predicates=sometimes(0.4, True),
        regexp_tests_counters=sometimes(0.5, True),
        pick_rows=sometimes(0.3, True),
        reverse=sometimes(0.4, True),
    )


def _indexed(rng, family):
    chance = 0 if family.options.counter else 0.6
    return replace(family, value_index=rng.random() < chance, qualifier_index=rng.random() < chance)


def _group_options(rng):
    return GroupOptions(
        blocksize=rng.choice([None, 1, 8, 100, 1000]),
        compressor=rng.choice([None, "none", "lz4", "zstd"]),
        bloom_filter=rng.choice([None, "none", "rows", "rows+cols"]),
        in_memory=rng.choice([None, None, True]),
    )


def _skewed(rng, choices):
    """Choose the early ones most, so that some cells get long histories."""
    return choices[int(len(choices) * rng.random() ** 2)]


def _timestamp(rng, now):
    """Return a time on a coarse grid around `now`, so that it comes up again, or now and then an odd one."""
    if rng.random() < 0.08:
        return rng.choice([-SECOND, -1, 0, 1])
    step = rng.choice([5, 50, 400]) * SECOND
    return (now // step + rng.randint(-3, 1)) * step + rng.choice([0, 0, 0, 0, 1, -1])


def _write(rng, schema, now, existing):
    flag = rng.choices(list(Flag), weights=[2, 3, 5, 8, 82])[0]
    families = {family.name: family for family in schema.families}
    if existing and rng.random() < (0.7 if flag == Flag.DELETE_VERSION else 0.15):
        row, family, qualifier, _, timestamp = rng.choice(existing)
    else:
        row, family, qualifier = _skewed(rng, ROWS), rng.choice(list(families)), _skewed(rng, QUALIFIERS)
        timestamp = _timestamp(rng, now) if flag == Flag.DELETE_VERSION or rng.random() < 0.55 else None
    if flag == Flag.DELETE_ROW:
        family, qualifier = "", b""
    elif flag == Flag.DELETE_FAMILY:
        qualifier = b""
    return Write(row, family, qualifier, _value(rng, families[family]) if flag == Flag.INSERT else b"", timestamp, flag)


def _value(rng, family):
    if family.options.counter:
        return rng.choice(COUNTER_CHANGES)
    return rng.choice(WORDS) + (b"%d" % rng.randrange(1000) if rng.random() < 0.7 else b"")


def _free_name(schema):
    """Return a name that no live family has, and that a dropped or renamed one may have had."""
    taken = {family.name for family in schema.families}
    return next(name for number in count(1) if (name := f"f{number}") not in taken)


def _with_another(rng, family, option, choices):
    value = rng.choice([choice for choice in choices if choice != (getattr(family.options, option) or 0)])
    return replace(family, options=replace(family.options, **{option: value}))


def _intervals(rng, schema):
    kind, several = rng.random(), range(rng.choice([1, 1, 2, 4]))
    if kind < 0.35:
        return {}
    if kind < 0.55:
        return {"cell_intervals": tuple(_cell_interval(rng, schema) for _ in several)}
    return {"row_intervals": tuple(_row_interval(rng) for _ in several), "scan_and_filter_rows": rng.random() < 0.3}


def _inclusive(rng, equal_bounds):
    """Equal bounds may not both be exclusive."""
    if equal_bounds:
        return rng.choice([(True, True)] * 6 + [(True, False), (False, True)])
    return rng.random() < 0.6, rng.random() < 0.6


def _row_interval(rng):
    low, high = sorted(rng.sample(BOUNDS, 2))
    if rng.random() < 0.15:
        return RowInterval.prefix(low)
    row = _skewed(rng, BOUNDS)
    start, end = rng.choice([(low, high), (low, high), (b"", high), (low, b""), (row, row), (row, row), (row, row)])
    start_inclusive, end_inclusive = _inclusive(rng, start == end)
    return RowInterval(start, start_inclusive, end, end_inclusive)


def _cell_interval(rng, schema):
    rows = sorted(rng.sample(BOUNDS, 2)) if rng.random() < 0.6 else [_skewed(rng, ROWS)] * 2
    ends = [(rng.choice(schema.families), rng.choice([None, None, *QUALIFIERS])) for _ in range(2)]
    if rows[0] == rows[1]:
        if ends[0][0] is ends[1][0] and None in (ends[0][1], ends[1][1]):
            ends[1] = ends[0]  # a whole family and one of its qualifiers have no order
        ends.sort(key=lambda end: (end[0].id, end[1] or b""))
    columns = [family.name.encode() + (b"" if qualifier is None else b":" + qualifier) for family, qualifier in ends]
    columns = [b"" if rng.random() < 0.15 else column for column in columns]
    start_inclusive, end_inclusive = _inclusive(rng, (rows[0], columns[0]) == (rows[1], columns[1]))
    return CellInterval(rows[0], columns[0], start_inclusive, rows[1], columns[1], end_inclusive)


def _selection(rng, schema):
    """Counters take no predicates, and with predicates only their families may be selected."""
    names = [family.name for family in schema.families]
    testable = [family.name for family in schema.families if not family.options.counter]
    predicates = ()
    if testable and rng.random() < 0.4:
        predicates = tuple(_predicate(rng, rng.choice(testable)) for _ in range(rng.randint(1, 3)))
        names = [predicate.family for predicate in predicates]
    columns = tuple(
        Column(rng.choice(names), _qualifier_pattern(rng) if rng.random() < 0.5 else None)
        for _ in range(rng.choice([0, 0, 0, 1, 2, 4]))
    )
    return {"columns": columns, "predicates": predicates}


def _predicate(rng, family):
    qualifier = _qualifier_pattern(rng)
    value = _pattern(rng, WORDS, [b"", b"r", b"gre", b"\x00"], [b"e[dy]", b"[5-9]$", b"^long", b"^gre+n?", b"^red|y"])
    patterns = rng.choice([(qualifier, None), (None, value), (None, value), (qualifier, value)])
    return Predicate(family, *patterns, or_previous=rng.random() < 0.3)


def _qualifier_pattern(rng):
    return _pattern(rng, QUALIFIERS, [b"", b"a", b"q", b"\xff"], [b"b$", b"^a", b"[0-9]", b"^$"])


def _pattern(rng, exact, prefixes, regexps):
    match, texts = rng.choice([(Match.EXACT, exact), (Match.PREFIX, prefixes), (Match.REGEX, regexps)])
    return Pattern(match, rng.choice(texts))
