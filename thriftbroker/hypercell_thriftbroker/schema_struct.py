"""Converts between the IDL's Schema and the catalog's."""

from __future__ import annotations

from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from hypercell.model.errors import Code, HypercellError
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, GroupOptions, Schema
from hypercell_idl.thrift import client as idl
from hypercell_thriftbroker.names import text_of

DEFAULT_GROUP = "default"
MAX_I32 = 2**31 - 1

Part = TypeVar("Part", Schema, AccessGroup, Family, FamilyOptions, GroupOptions)


def schema_of(struct: Any) -> Schema:
    """The master applies the defaults, and checks the result."""
    specs = _in_key_order(struct.access_groups)
    if not any(spec.name == DEFAULT_GROUP.encode() for spec in specs):
        specs.append(idl.AccessGroupSpec(DEFAULT_GROUP.encode()))
    members: dict[str, list[Family]] = {_text(spec.name, "access group"): [] for spec in specs}
    for spec in _in_key_order(struct.column_families):
        family, group = _family(spec), _text(spec.access_group, "access group") or DEFAULT_GROUP
        if group not in members:
            cause = f"column family '{family.name}' is in the access group '{group}', which is not defined"
            raise HypercellError(Code.BAD_SCHEMA, cause)
        members[group].append(family)
    return Schema(
        groups=tuple(_group(spec, members) for spec in specs),
        group_defaults=_group_options(struct.access_group_defaults),
        family_defaults=_family_options(struct.column_family_defaults),
        group_commit_interval=struct.group_commit_interval or 0,
        generation=struct.generation or 0,
    )


def struct_of(schema: Schema) -> Any:
    return idl.Schema(
        access_groups={group.name: _group_struct(group) for group in schema.groups},
        column_families={f.name: _family_struct(f, group) for group in schema.groups for f in group.families},
        generation=schema.generation,
        version=0,
        group_commit_interval=_fitted(schema.group_commit_interval) or None,
        access_group_defaults=_options_struct(idl.AccessGroupOptions, schema.group_defaults),
        column_family_defaults=_options_struct(idl.ColumnFamilyOptions, schema.family_defaults),
    )


def with_exact_numbers(edited: Schema, stored: Schema) -> Schema:
    """Restore each number that `struct_of` clamped and the client left unchanged, so that no TTL shrinks unasked."""
    groups = {group.name: group for group in stored.groups}
    families = {family.id: family for family in stored.families}

    def exact_group(group: AccessGroup) -> AccessGroup:
        members = tuple(_exact(family, families.get(family.id, family)) for family in group.families)
        return replace(_exact(group, groups.get(group.name, group)), families=members)

    return replace(_exact(edited, stored), groups=tuple(map(exact_group, edited.groups)))


def check_left_out(edited: Schema, stored: Schema) -> None:
    """An omitted family is dropped. Refuse a schema that looks as if the client sent only the changed families."""
    ids = {family.id for group in edited.groups for family in group.families}
    left_out = [family.name for family in stored.families if family.id not in ids]
    if left_out and not (edited.families and all(family in stored.families for family in edited.families)):
        cause = f"the schema leaves out column family '{left_out[0]}'; send it too, with `deleted` set to drop it"
        raise HypercellError(Code.BAD_SCHEMA, cause)


def _exact(edited: Part, stored: Part) -> Part:
    fields = asdict(edited)
    for name, before in asdict(stored).items():
        if isinstance(before, FamilyOptions | GroupOptions):
            fields[name] = _exact(fields[name], before)  # type: ignore[type-var]
        elif name != "generation" and fields[name] == MAX_I32 == _fitted(before):
            fields[name] = before
    return replace(edited, **fields)


def _in_key_order(entries: dict[bytes, Any] | None) -> list[Any]:
    return [entries[key] for key in sorted(entries)] if entries else []


def _text(name: bytes | None, what: str) -> str:
    return text_of(name, what, Code.BAD_SCHEMA)


def _group(spec: Any, members: dict[str, list[Family]]) -> AccessGroup:
    name = _text(spec.name, "access group")
    options, defaults = _group_options(spec.options), _family_options(spec.defaults)
    return AccessGroup(name, tuple(members[name]), options, defaults, spec.generation or 0)


def _family(spec: Any) -> Family:
    return Family(
        name=_text(spec.name, "column family"),
        options=_family_options(spec.options),
        id=spec.id or 0,
        generation=spec.generation or 0,
        deleted=bool(spec.deleted),
        value_index=bool(spec.value_index),
        qualifier_index=bool(spec.qualifier_index),
    )


def _family_options(struct: Any) -> FamilyOptions:
    if struct is None:
        return FamilyOptions()
    return FamilyOptions(struct.max_versions, struct.ttl, struct.time_order_desc, struct.counter)


def _group_options(struct: Any) -> GroupOptions:
    if struct is None:
        return GroupOptions()
    compressor = _text(struct.compressor, "compressor") or None
    bloom_filter = _text(struct.bloom_filter, "Bloom filter") or None
    return GroupOptions(struct.replication, struct.blocksize, compressor, bloom_filter, struct.in_memory)


def _group_struct(group: AccessGroup) -> Any:
    return idl.AccessGroupSpec(
        name=group.name,
        generation=group.generation,
        options=_options_struct(idl.AccessGroupOptions, group.options),
        defaults=_options_struct(idl.ColumnFamilyOptions, group.family_defaults),
    )


def _family_struct(family: Family, group: AccessGroup) -> Any:
    return idl.ColumnFamilySpec(
        name=family.name,
        access_group=group.name,
        deleted=family.deleted,
        generation=family.generation,
        id=family.id,
        value_index=family.value_index,
        qualifier_index=family.qualifier_index,
        options=_options_struct(idl.ColumnFamilyOptions, family.options),
    )


def _options_struct(kind: Any, options: FamilyOptions | GroupOptions) -> Any:
    """The two forms name their options alike. A struct with nothing set is left out."""
    chosen = {name: _fitted(value) for name, value in asdict(options).items() if value is not None}
    return kind(**chosen) if chosen else None


def _fitted(value: object) -> object:
    """HQL can set a number, such as a TTL of a century, that an i32 does not hold."""
    return min(value, MAX_I32) if type(value) is int else value
