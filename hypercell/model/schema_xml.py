"""A schema as the XML that DESCRIBE TABLE prints. As in Hypertable, nothing is escaped."""

from __future__ import annotations

from hypercell.model.schema import AccessGroup, Family, FamilyOptions, GroupOptions, Schema


def to_xml(schema: Schema, with_ids: bool) -> str:
    lines = _container(
        "Schema",
        *_leaves(
            Generation=schema.generation if with_ids else None,
            GroupCommitInterval=schema.group_commit_interval or None,
        ),
        *_container("AccessGroupDefaults", *_group_options(schema.group_defaults)),
        *_container("ColumnFamilyDefaults", *_family_options(schema.family_defaults)),
        *(line for group in schema.groups for line in _group(group, with_ids)),
    )
    return "".join(f"{line}\n" for line in lines)


def _group(group: AccessGroup, with_ids: bool) -> list[str]:
    return _container(
        "AccessGroup",
        *_leaves(Generation=group.generation if with_ids else None),
        *_container("Options", *_group_options(group.options)),
        *_container("ColumnFamilyDefaults", *_family_options(group.family_defaults)),
        *(line for family in group.families for line in _family(family, group, with_ids)),
        attributes=f' name="{group.name}"',
    )


def _family(family: Family, group: AccessGroup, with_ids: bool) -> list[str]:
    return _container(
        "ColumnFamily",
        *_leaves(
            Generation=family.generation if with_ids else None,
            Name=family.name,
            AccessGroup=group.name,
            Deleted=family.deleted,
            Index=family.value_index or None,
            QualifierIndex=family.qualifier_index or None,
        ),
        *_container("Options", *_family_options(family.options)),
        attributes=f' id="{family.id}"' if with_ids else "",
    )


def _group_options(options: GroupOptions) -> list[str]:
    return _leaves(
        Replication=options.replication,
        BlockSize=options.blocksize,
        Compressor=options.compressor,
        BloomFilter=options.bloom_filter,
        InMemory=options.in_memory,
    )


def _family_options(options: FamilyOptions) -> list[str]:
    order = {None: None, False: "asc", True: "desc"}[options.time_order_desc]
    return _leaves(MaxVersions=options.max_versions, TTL=options.ttl, TimeOrder=order, Counter=options.counter)


def _container(tag: str, *lines: str, attributes: str = "") -> list[str]:
    return [f"<{tag}{attributes}>", *(f"  {line}" for line in lines), f"</{tag}>"]


def _leaves(**values: str | int | None) -> list[str]:
    """Return one element for each value that is set."""
    texts = {tag: str(value).lower() if isinstance(value, bool) else value for tag, value in values.items()}
    return [f"<{tag}>{text}</{tag}>" for tag, text in texts.items() if text is not None]
