"""table_alter and table_rename."""

import pytest

from tests.support.thrift import Entry, encoded, fails, idl, stored

A, B = Entry(b"r", b"a", b"", b"of a", 1), Entry(b"r", b"b", b"", b"of b", 1)


@pytest.fixture
def schema(client, ns):
    client.set_cells(ns, "t", encoded("", [A, B]))
    return client.table_get_schema(ns, "t")


def test_a_family_is_renamed_and_keeps_its_cells(client, ns, schema):
    schema.column_families[b"a"].name = "z"
    client.table_alter(ns, "t", schema)
    assert stored(client, ns) == [A._replace(family=b"z"), B]
    assert client.table_get_schema(ns, "t").generation > schema.generation
    with fails(262152):
        client.table_alter(ns, "t", schema)


def test_the_change_feed_stays_on_though_the_struct_lacks_it(client, ns, schema):
    client.hql_query(ns, "ALTER TABLE t KEEP CHANGES 2 DAYS READ REPLICAS 1")
    schema = client.table_get_schema(ns, "t")
    schema.column_families[b"a"].name = "z"
    client.table_alter(ns, "t", schema)
    assert "KEEP CHANGES 2 DAYS READ REPLICAS 1" in str(client.hql_query(ns, "SHOW CREATE TABLE t").results)


@pytest.mark.parametrize("how", ["marked", "left out"])
def test_a_family_that_is_dropped_and_added_again_is_empty(client, ns, schema, how):
    if how == "marked":
        schema.column_families[b"a"].deleted = True
    else:
        del schema.column_families[b"a"]
    client.table_alter(ns, "t", schema)
    schema = client.table_get_schema(ns, "t")
    schema.column_families[b"new"] = idl.ColumnFamilySpec("a")
    client.table_alter(ns, "t", schema)
    families = client.table_get_schema(ns, "t").column_families
    assert {name: (f.id, f.deleted) for name, f in families.items() if f.id in (1, 4)} == {
        b"!1": (1, True),
        b"a": (4, False),
    }
    assert stored(client, ns) == [B]


def test_no_change_does_nothing_and_one_to_the_defaults_alone_counts(client, ns, schema):
    before = client.table_get_schema_str_with_ids(ns, "t")
    client.table_alter(ns, "t", schema)
    assert client.table_get_schema_str_with_ids(ns, "t") == before
    schema.group_commit_interval, schema.column_family_defaults = 5, idl.ColumnFamilyOptions(ttl=5)
    client.table_alter(ns, "t", schema)
    stored = client.table_get_schema(ns, "t")
    assert (stored.group_commit_interval, stored.column_family_defaults.ttl) == (5, 5)


def test_a_ttl_beyond_an_i32_survives_the_round_trip(client, ns):
    client.hql_query(ns, "CREATE TABLE long (f TTL 3600 MONTHS, g TTL 3600 MONTHS)")
    schema = client.table_get_schema(ns, "long")
    schema.column_families[b"g"].options.ttl = 60
    client.table_alter(ns, "long", schema)
    xml = client.table_get_schema_str(ns, "long")
    assert xml.index(b"<TTL>%d</TTL>" % (3600 * 30 * 86400)) < xml.index(b"<TTL>60</TTL>")


def test_alterations_that_are_refused(client, namespace, ns, schema):
    client.namespace_create(f"{namespace}/inner")
    with fails(56):
        client.table_alter(ns, "inner", schema)
    with fails(22):
        client.table_alter(ns, "missing", schema)
    with fails(262152):
        client.table_alter(ns, "t", idl.Schema(schema.access_groups, schema.column_families))
    schema.column_families[b"a"].options = idl.ColumnFamilyOptions(counter=True)
    with fails(57, "COUNTER"):
        client.table_alter(ns, "t", schema)
    assert stored(client, ns) == [A, B]


def test_a_table_moves_with_its_cells_but_not_onto_another_name(client, namespace, ns, schema):
    client.namespace_create(f"{namespace}/inner")
    for code, names in [(39, ("t", "inner")), (22, ("missing", "u")), (35, ("t", "^t"))]:
        with fails(code):
            client.table_rename(ns, *names)
    client.table_rename(ns, "t", "/inner/u")
    assert stored(client, client.namespace_open(f"{namespace}/inner"), "u") == [A, B]
    with fails(22):
        client.get_row(ns, "t", "r")


@pytest.mark.parametrize("way", ["set_cells", "mutator", "INSERT", "predicate"])
def test_a_counter_that_another_client_replaced_with_a_plain_family_takes_text(cluster, client, namespace, ns, way):
    assert stored(client, ns) == []  # the broker now has the schema
    assert cluster.hsh("ALTER TABLE t DROP (n) ADD (n);", "--namespace", namespace).returncode == 0
    text = [Entry(b"r", b"n", b"", b"text", 1)]
    if way == "set_cells":
        client.set_cells(ns, "t", encoded("", text))
    elif way == "mutator":
        mutator = client.mutator_open(ns, "t")
        client.mutator_set_cells(mutator, encoded("", text))
        client.mutator_close(mutator)
    elif way == "INSERT":
        client.hql_query(ns, "INSERT INTO t VALUES ('r', 'n', 'text')")
    found = client.hql_query(ns, "SELECT n FROM t WHERE n = 'text'").cells
    assert [cell.value for cell in found] == [b"text"] * (way != "predicate")


@pytest.mark.parametrize("sent", ["a new one", "a changed one", "none"])
def test_sending_only_the_families_that_change_drops_no_other(client, ns, schema, sent):
    changed = schema.column_families[b"b"]
    changed.options = idl.ColumnFamilyOptions(max_versions=1)
    schema.column_families = {"a new one": {"c": idl.ColumnFamilySpec("c")}, "a changed one": {"b": changed}}.get(sent)
    with fails(7, "leaves out column family 'a'"):
        client.table_alter(ns, "t", schema)
    assert stored(client, ns) == [A, B]
