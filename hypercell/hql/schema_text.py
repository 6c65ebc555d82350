"""A schema as the statement that SHOW CREATE TABLE prints, or as the rows of DESCRIBE."""

from __future__ import annotations

import re

from hypercell.hql.reserved import RESERVED
from hypercell.hql.results import Rows, Value
from hypercell.hql.syntax.lexer import string_literal
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, GroupOptions, Schema

_UNITS = {"DAY": 86_400, "HOUR": 3600, "MINUTE": 60, "SECOND": 1}


def to_hql(name: str, schema: Schema) -> str:
    definitions = ",\n".join(f"  {text}" for text in (*map(_family, schema.families), *map(_group, schema.groups)))
    options = _options(GROUP_COMMIT_INTERVAL=schema.group_commit_interval or None)
    options += _group_options(schema.group_defaults) + _family_options(schema.family_defaults)
    options += f" KEEP CHANGES {_duration(schema.keep_changes)}" if schema.keep_changes else ""
    options += f" READ REPLICAS {schema.read_replicas}" if schema.read_replicas else ""
    return f"CREATE TABLE {quoted_if_needed(name)} (\n{definitions}\n){options};\n"


def to_rows(schema: Schema) -> Rows:
    members = [(family, group) for group in schema.groups for family in group.families if not family.deleted]
    rows = [_family_row(family, group) for family, group in sorted(members, key=lambda member: member[0].id)]
    return Rows(["family", "access_group", "counter", "max_versions", "ttl", "time_order", "indexes"], rows)


def _duration(seconds: int) -> str:
    unit, size = next((unit, size) for unit, size in _UNITS.items() if seconds % size == 0)
    return f"{seconds // size} {unit}{'' if seconds == size else 'S'}"


def _family_row(family: Family, group: AccessGroup) -> list[Value]:
    options = family.options
    indexes = ", ".join(["value"] * family.value_index + ["qualifier"] * family.qualifier_index)
    order = "desc" if options.time_order_desc else "asc"
    limits = options.max_versions or None, options.ttl or None
    return [family.name, group.name, bool(options.counter), *limits, order, indexes or None]


def _family(family: Family) -> str:
    name = quoted_if_needed(family.name)
    value_index = f", INDEX {name}" if family.value_index else ""
    qualifier_index = f", QUALIFIER INDEX {name}" if family.qualifier_index else ""
    return name + _family_options(family.options) + value_index + qualifier_index


def _group(group: AccessGroup) -> str:
    families = ", ".join(quoted_if_needed(family.name) for family in group.families if not family.deleted)
    options = _group_options(group.options) + _family_options(group.family_defaults)
    return f"ACCESS GROUP {quoted_if_needed(group.name)} ({families}){options}"


def _family_options(options: FamilyOptions) -> str:
    order = {None: None, False: "asc", True: "desc"}[options.time_order_desc]
    return _options(MAX_VERSIONS=options.max_versions, TTL=options.ttl, TIME_ORDER=order, COUNTER=options.counter)


def _group_options(options: GroupOptions) -> str:
    return _options(
        REPLICATION=None if options.replication == -1 else options.replication,  # HQL has no negative numbers
        BLOCKSIZE=options.blocksize,
        COMPRESSOR=None if options.compressor is None else f'"{options.compressor}"',
        BLOOMFILTER=None if options.bloom_filter is None else f'"{options.bloom_filter}"',
        IN_MEMORY=options.in_memory,
    )


def _options(**values: str | int | None) -> str:
    texts = {word: str(value).lower() if isinstance(value, bool) else value for word, value in values.items()}
    return "".join(f" {word} {text}" for word, text in texts.items() if text is not None)


def quoted_if_needed(name: str) -> str:
    # Before an option, `Index` would read as the keyword.
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name) and name not in RESERVED and name.lower() != "index":
        return name
    return string_literal(name.encode()).decode()
