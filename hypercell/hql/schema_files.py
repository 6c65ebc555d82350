"""The schema of `CREATE TABLE ... WITH 'file'` and `ALTER TABLE ... WITH 'file'`."""

from __future__ import annotations

from msgspec.structs import replace

from hypercell.bulk.files import file_errors, in_thread
from hypercell.hql.context import Context
from hypercell.hql.located_errors import StatementError
from hypercell.hql.schema_xml_reader import MAX_XML_BYTES, from_xml
from hypercell.hql.statements import Name
from hypercell.model.errors import Code, HypercellError
from hypercell.model.schema import AccessGroup, Schema


async def read_schema(context: Context, name: Name) -> Schema:
    if "://" in name.text and not name.text.startswith("file://"):
        raise StatementError(Code.SYNTAX_ERROR, "a schema file must be local", name.offset)

    def read() -> Schema:
        with file_errors(f"cannot read '{name.text}'"), context.files.read(name.text) as file:
            text = file.read(MAX_XML_BYTES + 1)
        try:
            return from_xml(text)
        except HypercellError as error:
            raise HypercellError(error.code, f"in '{name.text}', {error.cause}") from None

    return await in_thread(read)


def in_place_of(old: Schema, new: Schema) -> Schema:
    """Match the families that have no id by name, so that what DESCRIBE TABLE prints can be edited and sent back."""
    claimed = {family.id for group in new.groups for family in group.families}
    ids = {family.name: family.id for group in old.groups for family in group.families if family.id not in claimed}

    def identify(group: AccessGroup) -> AccessGroup:
        families = (replace(family, id=family.id or ids.get(family.name, 0)) for family in group.families)
        return replace(group, families=tuple(family for family in families if family.id or not family.deleted))

    groups = tuple(map(identify, new.groups))
    named = {family.id for group in groups for family in group.families}
    if missing := [family.name for family in old.families if family.id not in named]:
        cause = f"the file leaves out column family '{missing[0]}'; to drop it, list it with <Deleted>true</Deleted>"
        raise HypercellError(Code.BAD_SCHEMA, cause)
    return replace(
        new, groups=groups, generation=old.generation, keep_changes=old.keep_changes, read_replicas=old.read_replicas
    )
