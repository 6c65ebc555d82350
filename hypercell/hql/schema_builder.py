"""Applies the definitions of CREATE TABLE, or the changes of ALTER TABLE, to a schema.

These are the rules of HQL alone. The master then applies schema_rules.py, which copies in the defaults.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from hypercell.hql.located_errors import StatementError
from hypercell.hql.statements import (
    Add,
    Change,
    DropFamily,
    DropIndex,
    FamilyDefinition,
    GroupDefinition,
    IndexDefinition,
    KeepChanges,
    Modify,
    Name,
    ReadReplicas,
    RenameFamily,
)
from hypercell.model.errors import Code, HypercellError
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, Schema
from hypercell.model.schema_rules import dropped, inherit
from hypercell.model.spelling import did_you_mean

DEFAULT_GROUP = "default"
MAX_CHANGES = 2048  # enough to drop and add every family, each with a group and both indexes


def edited(schema: Schema, changes: Sequence[Change]) -> Schema:
    """Apply the changes. Family changes go first, so that a group or an index may name a family defined after it."""
    if len(changes) > MAX_CHANGES:
        raise HypercellError(Code.TOO_MANY_COLUMNS, f"a statement may have {MAX_CHANGES} definitions and changes")
    draft = _Draft(schema)
    for change in changes:
        draft.change_families(change)
    for change in changes:
        draft.change_groups_and_indexes(change)
    first_mentions = {name: place for place, name in enumerate(dict.fromkeys(_mentions(changes)))}
    kept = [schema.keep_changes, *(change.seconds for change in changes if isinstance(change, KeepChanges))][-1]
    replicas = [schema.read_replicas, *(change.count for change in changes if isinstance(change, ReadReplicas))][-1]
    return replace(schema, groups=draft.finish(first_mentions), keep_changes=kept, read_replicas=replicas)


@dataclass
class _Member:
    family: Family
    group: str | None  # None until a new family is placed
    defined_at: int = -1  # its offset in the statement, if it is new


class _Draft:
    def __init__(self, schema: Schema) -> None:
        members = [_Member(family, group.name) for group in schema.groups for family in group.families]
        self._live = {member.family.name: member for member in members if not member.family.deleted}
        self._dropped = [member for member in members if member.family.deleted]
        self._groups = {group.name: group for group in schema.groups}
        self._old_groups = set(self._groups)
        self._family_defaults = schema.family_defaults
        self._former: dict[str, _Member] = {}  # dropped or renamed by this statement, by old name
        self._modified: list[tuple[Name, _Member, FamilyOptions]] = []  # with the options from before

    def change_families(self, change: Change) -> None:
        match change:
            case Add(FamilyDefinition(name, options)):
                self._require_free(name)
                self._live[name.text] = _Member(Family(name.text, options), None, name.offset)
            case Modify(FamilyDefinition(name, options)):
                member = self._member(name)
                self._modified.append((name, member, member.family.options))
                member.family = replace(member.family, options=options)
            case DropFamily(name):
                member = self._former[name.text] = self._live.pop(self._member(name).family.name)
                if member.family.id:
                    self._dropped.append(_Member(dropped(member.family), member.group))
            case RenameFamily(old, new):
                member = self._member(old)
                self._require_free(new)
                member.family = replace(member.family, name=new.text)
                self._live[new.text] = self._former[old.text] = self._live.pop(old.text)

    def change_groups_and_indexes(self, change: Change) -> None:
        match change:
            case Add(GroupDefinition() as group):
                self._add_group(group)
            case Modify(GroupDefinition() as group):
                self._modify_group(group)
            case Add(IndexDefinition() as index):
                if self._is_indexed(index):
                    raise _bad_command(f"column family '{index.family.text}' already has this index", index.family)
                self._set_index(index, True)
            case Modify(IndexDefinition() as index):
                self._set_index(index, True)
            case DropIndex(index):
                if not self._is_indexed(index):
                    raise _bad_command(f"column family '{index.family.text}' has no such index", index.family)
                self._set_index(index, False)

    def finish(self, first_mentions: dict[str, int]) -> tuple[AccessGroup, ...]:
        """Return the groups. In each, new families come last, in the order in which they will get ids."""
        for modified in self._modified:
            self._refuse_unstated_change(*modified)
        members = [*self._live.values(), *self._dropped]
        members.sort(key=lambda m: (not m.family.id, m.family.id or first_mentions.get(m.family.name, 0)))
        if any(member.group is None for member in members):
            self._groups.setdefault(DEFAULT_GROUP, AccessGroup(DEFAULT_GROUP))
        return tuple(
            replace(group, families=tuple(m.family for m in members if (m.group or DEFAULT_GROUP) == name))
            for name, group in self._groups.items()
        )

    def _refuse_unstated_change(self, name: Name, member: _Member, before: FamilyOptions) -> None:
        """Raise if MODIFY omits an option that is set. Hypertable resets it to the default, which users do not expect.

        A MODIFY with no options at all is clearly a reset, and is allowed unless that would remove cells.
        """
        if not member.family.id or member.group is None:
            return
        options = member.family.options
        defaults = inherit(self._groups[member.group].family_defaults, self._family_defaults)
        for option in ("max_versions", "ttl"):
            old, default = (getattr(each, option) or 0 for each in (before, defaults))
            is_reset = options == FamilyOptions() and (not default or 0 < old < default)
            if getattr(options, option) is None and old != default and not is_reset:
                keyword = option.upper()
                cause = f"{keyword} of '{name.text}' is left out; give {keyword} {old} to keep it"
                raise _bad_command(f"{cause}, or {keyword} {default} for the default", name)

    def _add_group(self, group: GroupDefinition) -> None:
        name = group.name.text
        if name in self._groups:
            code = Code.BAD_SCHEMA if name in self._old_groups else Code.HQL_BAD_COMMAND
            raise StatementError(code, f"access group '{name}' is already defined", group.name.offset)
        if not name:
            raise _bad_command("an access group needs a name", group.name)
        self._groups[name] = AccessGroup(name, (), group.options, group.family_defaults)
        self._place(group)

    def _modify_group(self, group: GroupDefinition) -> None:
        name = group.name.text
        if name not in self._groups:
            raise _bad_command(f"there is no access group '{name}'", group.name)
        listed = {self._member_or_former(family).family.name for family in group.families}
        for family, member in self._live.items():
            if member.group == name and family not in listed:
                raise _bad_command(f"list all the families of access group '{name}'; '{family}' is missing", group.name)
        old = self._groups.pop(name)
        options = inherit(group.options, replace(old.options, blocksize=None))
        self._groups[name] = replace(old, options=options, family_defaults=group.family_defaults)
        self._place(group)

    def _place(self, group: GroupDefinition) -> None:
        for name in group.families:
            member = self._member_or_former(name)
            if member.group not in (None, group.name.text):
                raise _bad_command(f"column family '{name.text}' belongs to access group '{member.group}'", name)
            member.group = group.name.text

    def _is_indexed(self, index: IndexDefinition) -> bool:
        family = self._member_or_former(index.family).family
        return family.qualifier_index if index.of_qualifiers else family.value_index

    def _set_index(self, index: IndexDefinition, present: bool) -> None:
        member = self._member_or_former(index.family)
        # If the counter is declared after its index, the master refuses it, with a different error code.
        if present and member.family.options.counter and member.defined_at <= index.family.offset:
            raise _bad_command(f"the COUNTER family '{index.family.text}' cannot be indexed", index.family)
        flag = "qualifier_index" if index.of_qualifiers else "value_index"
        member.family = replace(member.family, **{flag: present})

    def _member(self, name: Name) -> _Member:
        if name.text not in self._live:
            raise _bad_command(f"there is no column family '{name.text}'{did_you_mean(name.text, self._live)}", name)
        return self._live[name.text]

    def _member_or_former(self, name: Name) -> _Member:
        """The changes of a statement apply together, so a group or an index may name a family as it was before."""
        return self._live.get(name.text) or self._former.get(name.text) or self._member(name)

    def _require_free(self, name: Name) -> None:
        if name.text in self._live:
            raise _bad_command(f"column family '{name.text}' is already defined", name)


def _mentions(changes: Sequence[Change]) -> Iterator[str]:
    for change in changes:
        match change:
            case Add(FamilyDefinition(name) | IndexDefinition(name)) | RenameFamily(_, name):
                yield name.text
            case Add(GroupDefinition(_, families)) | Modify(GroupDefinition(_, families)):
                yield from (family.text for family in families)


def _bad_command(cause: str, name: Name) -> StatementError:
    return StatementError(Code.HQL_BAD_COMMAND, cause, name.offset)
