"""Validates schemas and schema changes. The master stores only what these functions return."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count
from typing import TypeVar

from msgspec.structs import asdict, replace

from hypercell.model.errors import Code, HypercellError
from hypercell.model.group_format import GroupFormat
from hypercell.model.limits import MAX_FAMILIES
from hypercell.model.replicas import MAX_READ_REPLICAS
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, GroupOptions, Schema

Options = TypeVar("Options", FamilyOptions, GroupOptions)
Part = TypeVar("Part", Family, AccessGroup)

MAX_REPLICATION = 2**15 - 1
MAX_UINT = 2**32 - 1
MAX_TTL_SECONDS = 2**63 - 1
MAX_KEEP_CHANGES_DAYS = 36_500


def with_defaults(schema: Schema) -> Schema:
    """Copy the defaults of the table and its groups into the options that were left unset."""

    def fill_family(family: Family, group: AccessGroup) -> Family:
        options = inherit(inherit(family.options, group.family_defaults), schema.family_defaults)
        return family if family.deleted else replace(family, options=options)

    def fill_group(group: AccessGroup) -> AccessGroup:
        families = tuple(fill_family(family, group) for family in group.families)
        return replace(group, families=families, options=_lower(inherit(group.options, schema.group_defaults)))

    return replace(schema, groups=tuple(map(fill_group, schema.groups)), group_defaults=_lower(schema.group_defaults))


def inherit(own: Options, defaults: Options) -> Options:
    """Return `own`, with `defaults` in place of what it leaves unset."""
    return replace(defaults, **{name: value for name, value in asdict(own).items() if value is not None})


def dropped(family: Family) -> Family:
    """Return the marker for a dropped family. It keeps the id, and frees the name for reuse."""
    return replace(family, name=f"!{family.id}", deleted=True, value_index=False, qualifier_index=False)


def new_schema(schema: Schema, generation: int) -> Schema:
    """Return the schema to store for a new table. Families that have an id keep it."""
    schema = with_defaults(schema)
    _validate(schema)
    return _stamp(_number(schema), Schema(()), generation)


class NotCellTable(HypercellError):
    pass


def require_cell_table(path: str, schema: Schema) -> None:
    if schema.typed:
        parts = schema.typed.keyspace, schema.typed.name
        name = ".".join(part if part == part.lower() and part[0].isalpha() else f'"{part}"' for part in parts)
        raise NotCellTable(Code.INVALID_OPERATION, f"{path} is a typed table; use CQL for it, and name it {name}")


def altered_schema(old: Schema, new: Schema, generation: int) -> Schema:
    """Return the schema to store in place of `old`, or `old` itself if nothing differs."""

    def is_unchanged(schema: Schema) -> bool:
        return replace(schema, groups=()) == replace(old, groups=()) and _content(schema) == _content(old)

    if new.generation != old.generation:
        cause = f"the table has schema generation {old.generation}, not {new.generation}; fetch its schema again"
        raise HypercellError(Code.MASTER_SCHEMA_GENERATION_MISMATCH, cause)
    _require_unique("access group", (group.name for group in new.groups))
    new = _keep_left_out(old, new)
    if is_unchanged(new):
        return old
    new = with_defaults(new)
    _validate(new)
    _check_changes(old, new)
    if is_unchanged(new):
        return old
    return _stamp(_number(new), old, max(generation, old.generation + 1))


def _lower(options: GroupOptions) -> GroupOptions:
    compressor, bloom_filter = options.compressor, options.bloom_filter
    return replace(
        options, compressor=compressor and compressor.lower(), bloom_filter=bloom_filter and bloom_filter.lower()
    )


def _members(schema: Schema) -> Iterator[tuple[AccessGroup, Family]]:
    """Yield every family, dropped ones too, with its group."""
    return ((group, family) for group in schema.groups for family in group.families)


def _validate(schema: Schema) -> None:
    families = [family for _, family in _members(schema)]
    if len(families) > MAX_FAMILIES:
        cause = f"a table may have {MAX_FAMILIES} column families, counting dropped ones, not {len(families)}"
        raise HypercellError(Code.TOO_MANY_COLUMNS, cause)
    _require_unique("access group", (group.name for group in schema.groups))
    _require_unique("column family", (family.name for family in schema.families))
    _require_unique("column family id", (str(family.id) for family in families if family.id))
    _require_range("GROUP_COMMIT_INTERVAL", schema.group_commit_interval, 0, MAX_UINT)
    _require_range("KEEP CHANGES, in seconds,", schema.keep_changes, 0, MAX_KEEP_CHANGES_DAYS * 86_400)
    _require_range("READ REPLICAS", schema.read_replicas, 0, MAX_READ_REPLICAS)
    _validate_group_options(schema.group_defaults)
    _validate_family_options(schema.family_defaults, "the table's defaults")
    for group in schema.groups:
        _require_name("an access group", group.name)
        _validate_group_options(group.options)
        _validate_family_options(group.family_defaults, f"the defaults of access group '{group.name}'")
    for family in families:
        _validate_family(family)


def _validate_family(family: Family) -> None:
    _require_name("a column family", family.name)
    if not 0 <= family.id <= MAX_FAMILIES:
        raise HypercellError(Code.BAD_SCHEMA, f"column family '{family.name}' has the impossible id {family.id}")
    _validate_family_options(family.options, f"column family '{family.name}'")
    if family.options.counter and (family.value_index or family.qualifier_index):
        raise HypercellError(Code.INCOMPATIBLE_OPTIONS, f"the COUNTER family '{family.name}' cannot be indexed")


def _validate_family_options(options: FamilyOptions, owner: str) -> None:
    _require_range(f"MAX_VERSIONS of {owner}", options.max_versions, 0, MAX_UINT)
    _require_range(f"TTL of {owner}", options.ttl, 0, MAX_TTL_SECONDS)
    if options.counter and (options.max_versions or options.time_order_desc):
        other = "MAX_VERSIONS" if options.max_versions else "TIME_ORDER DESC"
        raise HypercellError(Code.INCOMPATIBLE_OPTIONS, f"COUNTER cannot go with {other}, in {owner}")


def _validate_group_options(options: GroupOptions) -> None:
    _require_range("REPLICATION", options.replication, -1, MAX_REPLICATION)
    _require_range("BLOCKSIZE", options.blocksize, 0, MAX_UINT)
    GroupFormat.of(options)


def _require_name(what: str, name: str) -> None:
    if not name or "\0" in name:
        raise HypercellError(Code.BAD_SCHEMA, f"the name of {what} may not be empty or contain a NUL")


def _require_unique(what: str, names: Iterable[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise HypercellError(Code.BAD_SCHEMA, f"{what} '{name}' is defined more than once")


def _require_range(what: str, value: int | None, least: int, greatest: int) -> None:
    if value is not None and not least <= value <= greatest:
        raise HypercellError(Code.BAD_VALUE, f"{what} must be from {least} to {greatest}, not {value}")


def _keep_left_out(old: Schema, new: Schema) -> Schema:
    """Add back omitted groups, and omitted families as dropped ones, since stored cells refer to both."""
    ids = {family.id for _, family in _members(new)}
    groups = {group.name: group for group in new.groups}
    for before in old.groups:
        gone = tuple(f if f.deleted else dropped(f) for f in before.families if f.id not in ids)
        group = groups.get(before.name, replace(before, families=()))
        groups[before.name] = replace(group, families=group.families + gone)
    return replace(new, groups=tuple(groups.values()))


def _check_changes(old: Schema, new: Schema) -> None:
    in_memory = {group.name: bool(group.options.in_memory) for group in new.groups}
    for group in old.groups:
        if bool(group.options.in_memory) != in_memory[group.name]:
            raise HypercellError(Code.INVALID_OPERATION, f"IN_MEMORY of access group '{group.name}' cannot change")
    now = {family.id: (group, family) for group, family in _members(new)}
    for group, family in _members(old):
        new_group, new_family = now[family.id]
        if new_group.name != group.name:
            cause = f"column family '{family.name}' cannot move from access group '{group.name}' to '{new_group.name}'"
            raise HypercellError(Code.INVALID_OPERATION, cause)
        if not new_family.deleted:
            _check_family_change(family, new_family)


def _check_family_change(old: Family, new: Family) -> None:
    if old.deleted:
        cause = f"column family id {old.id} was dropped and cannot come back; add a family without an id"
    elif bool(old.options.counter) != bool(new.options.counter):
        cause = f"COUNTER of column family '{old.name}' cannot change"
    elif bool(old.options.time_order_desc) != bool(new.options.time_order_desc):
        cause = f"TIME_ORDER of column family '{old.name}' cannot change"
    else:
        return
    raise HypercellError(Code.INVALID_OPERATION, cause)


def _number(schema: Schema) -> Schema:
    """Give an id to each family that lacks one, group by group, and keep each group's families in id order."""
    unused = count(1 + max((family.id for _, family in _members(schema)), default=0))
    live_names = {family.name for family in schema.families}

    def number(family: Family) -> Family:
        family = family if family.id else replace(family, id=next(unused))
        if family.id > MAX_FAMILIES:
            raise HypercellError(Code.TOO_MANY_COLUMNS, f"no id is left for column family '{family.name}'")
        return dropped(family) if family.deleted and family.name in live_names else family

    groups = (replace(group, families=_by_id(map(number, group.families))) for group in schema.groups)
    return replace(schema, groups=tuple(groups))


def _by_id(families: Iterable[Family]) -> tuple[Family, ...]:
    return tuple(sorted(families, key=lambda family: family.id))


def _content(schema: Schema) -> dict[str, AccessGroup]:
    """Return the groups in a form that compares equal whatever their order and generations."""
    return {
        group.name: replace(group, generation=0, families=_by_id(replace(f, generation=0) for f in group.families))
        for group in schema.groups
    }


def _stamp(schema: Schema, old: Schema, generation: int) -> Schema:
    """Give `generation` to the schema and to each part of it that differs from `old`."""
    old_families = {family.id: family for _, family in _members(old)}
    old_groups = {group.name: group for group in old.groups}

    def stamp_group(group: AccessGroup) -> AccessGroup:
        families = tuple(_stamped(family, old_families.get(family.id), generation) for family in group.families)
        return _stamped(replace(group, families=families), old_groups.get(group.name), generation)

    return replace(schema, groups=tuple(map(stamp_group, schema.groups)), generation=generation)


def _stamped(part: Part, before: Part | None, generation: int) -> Part:
    if before and replace(part, generation=before.generation) == before:
        return before
    return replace(part, generation=generation)


def require_no_view(path: str, schema: Schema, what: str) -> None:
    if schema.typed and (query := schema.typed.view):
        cause = f"{path} is a materialized view, and cannot {what}; it follows its table, {query.base}"
        raise HypercellError(Code.INVALID_OPERATION, cause)
