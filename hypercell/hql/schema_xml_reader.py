"""Reads a schema from the XML that DESCRIBE TABLE prints, or from that of older Hypertable releases.

Names of elements and attributes match in any case. A DOCTYPE is refused, so no entity is ever defined or fetched.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn
from xml.parsers import expat

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MIB
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, GroupOptions, Schema

MAX_XML_BYTES = MIB  # the largest schema, of 255 families with a group each, takes about a quarter of this
MAX_DEPTH = 8


@dataclass
class _Node:
    """An element, or an attribute. The two are interchangeable, as options have been spelled both ways."""

    name: str
    line: int
    text: str = ""
    children: list[_Node] = field(default_factory=list)

    def fail(self, why: str) -> NoReturn:
        raise HypercellError(Code.SCHEMA_PARSE_ERROR, f"line {self.line}: {why}")


# Maps a child's lower-case name to (field, parser). An empty field name means that the child is ignored.
_Readers = Mapping[str, tuple[str, Callable[[_Node], object]]]


def from_xml(text: bytes) -> Schema:
    """Generations are validated and then ignored, since the master assigns its own."""
    if len(text) > MAX_XML_BYTES:
        raise HypercellError(Code.SCHEMA_PARSE_ERROR, "a schema may take at most 1 MiB")
    root = _parse(text)
    if root.name.lower() != "schema":
        root.fail(f"expected <Schema>, not <{root.name}>")
    given = _fields(root, _SCHEMA, many="groups")
    old_style = _take(given, "compressor")
    given["group_defaults"] = GroupOptions(**old_style | given.get("group_defaults", {}))
    given["family_defaults"] = FamilyOptions(**given.get("family_defaults", {}))
    return Schema(**given)


def _group(node: _Node) -> AccessGroup:
    given = _fields(node, _GROUP, many="families")
    if "name" not in given:
        node.fail("<AccessGroup> has no name")
    options = GroupOptions(**_take(given, *GroupOptions.__struct_fields__) | given.get("options", {}))
    defaults = FamilyOptions(**_take(given, "counter") | given.get("family_defaults", {}))
    families = tuple(_family(family, given["name"]) for family in given["families"])
    return AccessGroup(given["name"], families, options, defaults)


def _family(node: _Node, group: str) -> Family:
    given = _fields(node, _FAMILY)
    if "name" not in given:
        node.fail("<ColumnFamily> has no <Name>")
    if (named := given.pop("group", "")) not in ("", group):
        node.fail(f"column family '{given['name']}' names access group '{named}', but stands in '{group}'")
    given["options"] = FamilyOptions(**_take(given, *FamilyOptions.__struct_fields__) | given.get("options", {}))
    return Family(**given)


def _fields(node: _Node, readers: _Readers, many: str = "") -> dict[str, Any]:
    """Parse the children into fields. The field `many` collects a tuple; for the others, the last value wins."""
    if node.text.strip():
        node.fail(f"<{node.name}> may hold no text, but has {node.text.strip()[:40]!r}")
    read = []
    for child in node.children:
        if child.name.lower() not in readers:
            child.fail(f"<{node.name}> may not have '{child.name}'")
        name, reader = readers[child.name.lower()]
        read.append((name, reader(child)))
    repeated = {many: tuple(value for name, value in read if name == many)} if many else {}
    return {name: value for name, value in read if name} | repeated


def _take(given: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: given.pop(name) for name in names if name in given}


def _text(node: _Node) -> str:
    for child in node.children:
        child.fail(f"<{node.name}> may not have '{child.name}'")
    return node.text.strip()


def _number(node: _Node) -> int:
    if not re.fullmatch(r"-?[0-9]{1,19}", text := _text(node)):
        node.fail(f"'{node.name}' takes a whole number, not {text[:40]!r}")
    return int(text)


def _choice(node: _Node, no: str, yes: str) -> bool:
    if (text := _text(node).lower()) not in (no, yes):
        node.fail(f"'{node.name}' takes {no} or {yes}, not {text[:40]!r}")
    return text == yes


def _boolean(node: _Node) -> bool:
    return _choice(node, "0", "1") if _text(node) in ("0", "1") else _choice(node, "false", "true")


_GROUP_OPTIONS: _Readers = {
    "replication": ("replication", _number),
    "blocksize": ("blocksize", _number),
    "compressor": ("compressor", _text),
    "bloomfilter": ("bloom_filter", _text),
    "inmemory": ("in_memory", _boolean),
}
_FAMILY_OPTIONS: _Readers = {
    "maxversions": ("max_versions", _number),
    "ttl": ("ttl", _number),
    "timeorder": ("time_order_desc", lambda node: _choice(node, "asc", "desc")),
    "counter": ("counter", _boolean),
}
_FAMILY: _Readers = {
    "id": ("id", _number),
    "generation": ("", _number),
    "name": ("name", _text),
    "accessgroup": ("group", _text),
    "deleted": ("deleted", _boolean),
    "index": ("value_index", _boolean),
    "qualifierindex": ("qualifier_index", _boolean),
    "options": ("options", lambda node: _fields(node, _FAMILY_OPTIONS)),
    "renamed": ("", _text),
    "newname": ("", _text),
    **_FAMILY_OPTIONS,
}
_GROUP: _Readers = {
    "name": ("name", _text),
    "generation": ("", _number),
    "options": ("options", lambda node: _fields(node, _GROUP_OPTIONS)),
    "columnfamilydefaults": ("family_defaults", lambda node: _fields(node, _FAMILY_OPTIONS)),
    "columnfamily": ("families", lambda node: node),
    "blksz": ("blocksize", _number),
    "counter": ("counter", _boolean),
    **_GROUP_OPTIONS,
}
_SCHEMA: _Readers = {
    "version": ("", _number),
    "generation": ("", _number),
    "groupcommitinterval": ("group_commit_interval", _number),
    "group_commit_interval": ("group_commit_interval", _number),
    "compressor": ("compressor", _text),
    "accessgroupdefaults": ("group_defaults", lambda node: _fields(node, _GROUP_OPTIONS)),
    "columnfamilydefaults": ("family_defaults", lambda node: _fields(node, _FAMILY_OPTIONS)),
    "accessgroup": ("groups", _group),
}


def _parse(text: bytes) -> _Node:
    parser = expat.ParserCreate()
    open_nodes = [_Node("", 0)]

    def start(name: str, attributes: dict[str, str]) -> None:
        line = parser.CurrentLineNumber
        node = _Node(name, line, children=[_Node(key, line, value) for key, value in attributes.items()])
        if len(open_nodes) > MAX_DEPTH:
            node.fail("elements are nested too deeply")
        open_nodes[-1].children.append(node)
        open_nodes.append(node)

    def characters(data: str) -> None:
        open_nodes[-1].text += data

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_nodes.pop()
    parser.CharacterDataHandler = characters
    parser.StartDoctypeDeclHandler = lambda *_: _Node("", parser.CurrentLineNumber).fail("a DOCTYPE is not allowed")
    try:
        parser.Parse(text, True)
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two mean an unknown encoding
        raise HypercellError(Code.SCHEMA_PARSE_ERROR, f"not XML: {error}") from None
    return open_nodes[0].children[0]
