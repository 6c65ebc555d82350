import pytest
from msgspec.structs import replace

from hypercell.hql.schema_xml_reader import MAX_XML_BYTES, from_xml
from hypercell.model.errors import Code, HypercellError
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, GroupOptions, Schema
from hypercell.model.schema_rules import new_schema
from hypercell.model.schema_xml import to_xml

FULL = Schema(
    (
        AccessGroup(
            "g",
            (
                Family("é", FamilyOptions(2, 60, True, False), 3, value_index=True, qualifier_index=True),
                Family("!4", id=4, deleted=True),
            ),
            GroupOptions(-1, 4096, "zlib --best", "rows+cols", False),
            FamilyOptions(ttl=5),
        ),
        AccessGroup("empty"),
    ),
    GroupOptions(blocksize=1),
    FamilyOptions(time_order_desc=False),
    100,
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_describe_table_prints_reads_back(encoding):
    assert from_xml(to_xml(replace(FULL, generation=9), with_ids=True).encode(encoding)) == FULL


def test_the_largest_schema_fits():
    groups = (replace(FULL.groups[0], name=f"group{n}", families=(Family(f"family{n}"),)) for n in range(255))
    text = to_xml(new_schema(replace(FULL, groups=tuple(groups)), 2**62), with_ids=True).encode()
    assert len(from_xml(text.ljust(MAX_XML_BYTES)).families) == 255


def in_family(text):
    return f"<Schema><AccessGroup name='g'>\n<ColumnFamily>{text}</ColumnFamily></AccessGroup></Schema>"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not XML: no element found"),
        ("<Schema>", "not XML: no element found"),
        ("<?xml version='1.0' encoding='klingon'?><Schema/>", "not XML: unknown encoding"),
        ("<Table/>", "line 1: expected <Schema>, not <Table>"),
        ("<Schema colour='red'/>", "line 1: <Schema> may not have 'colour'"),
        ("<Schema>text</Schema>", "line 1: <Schema> may hold no text"),
        ("<Schema><AccessGroup/></Schema>", "line 1: <AccessGroup> has no name"),
        (in_family(""), "line 2: <ColumnFamily> has no <Name>"),
        (in_family("<Name>f</Name><Options><BlockSize/></Options>"), "line 2: <Options> may not have 'BlockSize'"),
        (in_family("<Name>f</Name><TTL>1 day</TTL>"), "line 2: 'TTL' takes a whole number, not '1 day'"),
        (in_family("<Name>f</Name><Counter>yes</Counter>"), "line 2: 'Counter' takes false or true, not 'yes'"),
        (in_family("<Name>f</Name><AccessGroup>h</AccessGroup>"), "line 2: column family 'f' names access group 'h'"),
        (in_family("<Name>&f;</Name>"), "not XML: undefined entity"),
        ("<!DOCTYPE Schema [<!ENTITY f 'f'>]>" + in_family("<Name>&f;</Name>"), "line 1: a DOCTYPE is not allowed"),
        ("<a>" * 100_000, "line 1: elements are nested too deeply"),
        ("<Schema/>".ljust(MAX_XML_BYTES + 1), "a schema may take at most 1 MiB"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_refused(text, cause):
    with pytest.raises(HypercellError) as raised:
        from_xml(text.encode())
    assert (raised.value.code, raised.value.cause[: len(cause)]) == (Code.SCHEMA_PARSE_ERROR, cause)
