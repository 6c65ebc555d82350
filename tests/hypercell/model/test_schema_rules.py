import pytest
from msgspec.structs import replace

from hypercell.model.errors import HypercellError
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, GroupOptions, Schema
from hypercell.model.schema_rules import altered_schema, new_schema
from hypercell.model.schema_xml import to_xml

OLD = new_schema(Schema((AccessGroup("g", (Family("a"), Family("b"))), AccessGroup("h", (Family("c"),)))), 10)
G, H = OLD.groups
A, B = G.families


def of(*families, **group):
    return Schema((AccessGroup("g", families, **group),))


def with_g(*families, **changes):
    return replace(OLD, groups=(replace(G, families=families, **changes), H))


def summary(schema):
    return {group.name: [(f.id, f.name, f.deleted, f.generation) for f in group.families] for group in schema.groups}


def code_of(function, *arguments):
    with pytest.raises(HypercellError) as raised:
        function(*arguments)
    return raised.value.code


def test_ids_go_group_by_group_after_those_that_are_given():
    assert summary(OLD) == {"g": [(1, "a", False, 10), (2, "b", False, 10)], "h": [(3, "c", False, 10)]}
    assert [(f.name, f.id) for f in new_schema(of(Family("x"), Family("y", id=7)), 1).families] == [("y", 7), ("x", 8)]


def test_the_most_specific_default_wins():
    schema = of(Family("a", FamilyOptions(ttl=0)), family_defaults=FamilyOptions(ttl=5, max_versions=2))
    schema = replace(schema, family_defaults=FamilyOptions(3, 9, True), group_defaults=GroupOptions(compressor="LZO"))
    stored = new_schema(schema, 1)
    assert stored.families[0].options == FamilyOptions(max_versions=2, ttl=0, time_order_desc=True)
    assert stored.groups[0].options == GroupOptions(compressor="lzo")


@pytest.mark.parametrize(
    ("schema", "code"),
    [
        (of(Family("a"), Family("a")), 7),
        (of(Family("")), 7),
        (of(Family("a", id=1), Family("b", id=1)), 7),
        (of(Family("a", id=256)), 7),
        (Schema((AccessGroup("g"), AccessGroup("g"))), 7),
        (of(*(Family(f"f{i}") for i in range(256))), 24),
        (of(Family("a", id=255), Family("b")), 24),
        (of(Family("a"), options=GroupOptions(compressor="gzip")), 34),
        (of(Family("a", FamilyOptions(counter=True)), family_defaults=FamilyOptions(max_versions=1)), 61),
        (of(Family("a", FamilyOptions(counter=True), qualifier_index=True)), 61),
        (of(Family("a", FamilyOptions(ttl=-1))), 62),
        (of(Family("a", FamilyOptions(max_versions=-1))), 62),
    ],
)
def test_a_bad_schema_is_refused(schema, code):
    assert code_of(new_schema, schema, 1) == code


def test_a_table_may_have_255_families_counting_dropped_ones():
    full = new_schema(of(*(Family(f"f{i}") for i in range(255))), 1)
    assert code_of(altered_schema, full, replace(of(Family("new")), generation=1), 2) == 24


def test_what_is_left_out_stays_so_that_no_id_is_used_again():
    new = replace(OLD, groups=(replace(G, families=(A, Family("b"))),))
    assert summary(altered_schema(OLD, new, 20)) == {
        "g": [(1, "a", False, 10), (2, "!2", True, 20), (4, "b", False, 20)],
        "h": [(3, "!3", True, 20)],
    }


def test_a_dropped_family_gives_up_its_name_to_a_new_one():
    stored = altered_schema(OLD, with_g(A, replace(B, deleted=True), Family("b")), 20)
    assert [family.name for family in stored.groups[0].families] == ["a", "!2", "b"]


def test_every_change_advances_the_generation_even_if_the_clock_is_behind():
    stored = altered_schema(OLD, with_g(A, B, options=GroupOptions(blocksize=9)), 3)
    assert [stored.generation, *(group.generation for group in stored.groups)] == [11, 11, 10]


def test_a_schema_in_another_order_changes_nothing():
    assert altered_schema(OLD, replace(OLD, groups=(H, replace(G, families=(B, A)))), 20) is OLD


@pytest.mark.parametrize(
    ("new", "code"),
    [
        (replace(OLD, generation=9), 262152),
        (with_g(A, replace(B, options=FamilyOptions(counter=True))), 57),
        (with_g(A, replace(B, options=FamilyOptions(time_order_desc=True))), 57),
        (with_g(A, B, options=GroupOptions(in_memory=True)), 57),
        (replace(OLD, groups=(replace(G, families=(A,)), replace(H, families=(*H.families, B)))), 57),
        (with_g(A, replace(B, name="c")), 7),
    ],
)
def test_a_forbidden_change_is_refused(new, code):
    assert code_of(altered_schema, OLD, new, 20) == code


def test_a_dropped_family_cannot_come_back():
    stored = altered_schema(OLD, with_g(A), 20)
    assert code_of(altered_schema, stored, replace(OLD, generation=20), 30) == 57


def test_xml_has_ids_and_generations_only_when_asked():
    added = set(to_xml(OLD, with_ids=True).splitlines()) - set(to_xml(OLD, with_ids=False).splitlines())
    generations = {" " * indent + "<Generation>10</Generation>" for indent in (2, 4, 6)}
    assert added == generations | {f'    <ColumnFamily id="{number}">' for number in (1, 2, 3)}
