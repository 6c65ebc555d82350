"""Namespaces, tables and schemas."""

import re
import uuid

import pytest

from tests.support.thrift import Entry, decoded, encoded, fails, idl

ONE_FAMILY = idl.Schema(column_families={"f": idl.ColumnFamilySpec("f")})


@pytest.mark.parametrize("spelling", ["namespace_{}", "{}_namespace"])
def test_the_life_of_a_namespace(client, namespace, spelling):
    create, open_, close, exists, drop = (
        getattr(client, spelling.format(verb)) for verb in ("create", "open", "close", "exists", "drop")
    )
    path = f"{namespace}/inner"
    assert not exists(path)
    with fails(40, "HYPERTABLE namespace does not exist - ", "inner"):
        open_(path)
    with fails(40):
        create(f"{path}/orphan")
    create(f"{namespace.lstrip('/')}//inner/")
    assert exists(path)
    with fails(42):
        create(path)
    handle = open_(path)
    assert 0 < handle < 2**32
    assert open_(path) != handle
    close(handle)
    with fails(589827, f"THRIFT BROKER bad namespace id - Invalid namespace id: {handle}"):
        close(handle)
    with fails(196627):
        drop(namespace, True)
    drop(path, False)
    assert not exists(path)
    drop(path, None)  # left out, if_exists is true
    with fails(40):
        drop(path, False)


def test_the_root_has_sys_and_tmp(client):
    names = {entry.name for entry in client.get_listing(client.namespace_open(""))}
    assert {b"sys", b"tmp"} <= names
    with fails(57):
        client.namespace_drop("sys")


def test_listings(client, namespace, ns):
    client.namespace_create(f"{namespace}/m")
    client.table_create(ns, "/m/deep", ONE_FAMILY)
    client.table_create(ns, "é", ONE_FAMILY)
    for listing in (client.namespace_get_listing, client.get_listing):
        assert [(e.name.decode(), e.is_namespace) for e in listing(ns)] == [("m", True), ("t", False), ("é", False)]
    assert client.get_tables(ns) == [b"t", "é".encode()]
    assert client.get_tables(client.namespace_open(f"{namespace}/m")) == [b"deep"]
    assert not client.table_exists(ns, "m")
    assert not client.namespace_exists(f"{namespace}/t")


@pytest.mark.parametrize("names", ["table_exists table_get_id table_drop", "exists_table get_table_id drop_table"])
def test_the_life_of_a_table(client, ns, names):
    exists, get_id, drop = (getattr(client, name) for name in names.split())
    assert exists(ns, "t")
    assert re.fullmatch(rb"\d+/0", get_id(ns, "t"))
    with fails(262145):
        client.table_create(ns, "t", ONE_FAMILY)
    client.set_cells(ns, "t", encoded("", [Entry(b"r", b"a")]))
    drop(ns, "t", False)
    assert not exists(ns, "t")
    drop(ns, "t", None)
    with fails(22, f"HYPERTABLE table does not exist - namespace={ns} table=t if_exists=0: "):
        drop(ns, "t", False)
    with fails(22):
        client.get_row(ns, "t", "r")
    client.table_create(ns, "t", ONE_FAMILY)
    assert client.get_row(ns, "t", "r") == []


def test_a_table_that_someone_else_made_anew_is_followed(cluster, client, namespace, ns):
    client.set_cells(ns, "t", encoded("", [Entry(b"old", b"a")]))
    assert cluster.hsh(f"USE '{namespace}'; DROP TABLE t; CREATE TABLE t (fresh);", "--batch").returncode == 0
    entry = Entry(b"new", b"fresh", timestamp=1)
    client.set_cells(ns, "t", encoded("", [entry]))
    assert decoded("", client.get_cells(ns, "t", idl.ScanSpec())) == [entry]
    client.refresh_table(ns, "t")
    with fails(22):
        client.refresh_table(ns, "missing")


@pytest.mark.parametrize(
    ("name", "code", "cause"), [(b"\xff", 56, "not UTF-8"), (b"x" * 5000, 1048583, "the limit is")]
)
def test_a_bad_name(client, root, name, code, cause):
    with fails(code, cause):
        client.namespace_create(name)
    with fails(code, cause):
        client.get_row(root, name, "r")


@pytest.mark.parametrize("getter", ["table_get_schema", "get_schema"])
def test_a_schema_comes_back_with_ids_and_inherited_options(client, ns, getter):
    options = idl.ColumnFamilyOptions
    hot = idl.AccessGroupSpec("hot", None, idl.AccessGroupOptions(in_memory=True), options(ttl=60))
    families = {
        "2": idl.ColumnFamilySpec("x", "hot"),
        "1": idl.ColumnFamilySpec("y", "hot", options=options(max_versions=1)),
    }
    defaults = idl.AccessGroupOptions(compressor="none")
    client.table_create(
        ns, "s", idl.Schema({"ignored": hot}, families, None, None, 50, defaults, options(max_versions=3))
    )

    schema = getattr(client, getter)(ns, "s")
    assert (schema.version, schema.group_commit_interval) == (0, 50)
    assert schema.generation > 10**18
    assert set(schema.access_groups) == {b"hot", b"default"}
    assert schema.access_groups[b"hot"].options == idl.AccessGroupOptions(compressor=b"none", in_memory=True)
    assert schema.access_groups[b"default"].defaults is None
    assert {name: (f.id, f.access_group, f.deleted, f.options) for name, f in schema.column_families.items()} == {
        b"y": (1, b"hot", False, options(1, 60)),
        b"x": (2, b"hot", False, options(3, 60)),
    }


def test_a_ttl_beyond_an_i32_is_shown_as_the_greatest(client, ns):
    client.hql_query(ns, "CREATE TABLE long (f TTL 3600 MONTHS)")
    assert client.table_get_schema(ns, "long").column_families[b"f"].options.ttl == 2**31 - 1


@pytest.mark.parametrize("prefix", ["table_", ""])
def test_a_schema_as_xml(client, ns, prefix):
    plain = getattr(client, f"{prefix}get_schema_str")(ns, "t")
    with_ids = getattr(client, f"{prefix}get_schema_str_with_ids")(ns, "t")
    assert re.findall(rb"<Name>(.*)</Name>", plain) == [b"a", b"b", b"n"]
    assert b"id=" not in plain
    assert re.findall(rb'<ColumnFamily id="(\d)">', with_ids) == [b"1", b"2", b"3"]


@pytest.mark.parametrize(
    ("groups", "families", "code", "cause"),
    [
        ([], [idl.ColumnFamilySpec("f", "nowhere")], 7, "nowhere"),
        ([], [idl.ColumnFamilySpec("f")] * 2, 7, "more than once"),
        ([idl.AccessGroupSpec("g")] * 2, [idl.ColumnFamilySpec("f")], 7, "more than once"),
        ([], [idl.ColumnFamilySpec(b"\xff")], 7, "not UTF-8"),
        ([], [idl.ColumnFamilySpec("f", options=idl.ColumnFamilyOptions(ttl=-1))], 62, "TTL"),
        ([], [idl.ColumnFamilySpec("f", options=idl.ColumnFamilyOptions(2, counter=True))], 61, "COUNTER"),
        ([], [idl.ColumnFamilySpec(f"f{n}") for n in range(256)], 24, "255"),
    ],
)
def test_a_bad_schema_makes_no_table(client, namespace, groups, families, code, cause):
    ns = client.namespace_open(namespace)
    groups, families = ({str(n): spec for n, spec in enumerate(specs)} for specs in (groups, families))
    with fails(code, cause):
        client.table_create(ns, "bad", idl.Schema(groups, families))
    assert client.get_tables(ns) == []


@pytest.mark.parametrize("getter", ["table_get_splits", "get_table_splits"])
def test_a_new_table_has_one_split(client, ns, getter):
    (split,) = getattr(client, getter)(ns, "t")
    assert (split.start_row, split.end_row, split.ip_address) == (b"", None, b"127.0.0.1")
    assert re.fullmatch(rb"rs\d+", split.location)


def test_utilities(client):
    guid = client.generate_guid().decode()
    assert (str(uuid.UUID(guid)), uuid.UUID(guid).version) == (guid, 4)
    assert client.generate_guid().decode() != guid
    assert client.error_get_text(9) == b"HYPERTABLE bad key"
    assert client.error_get_text(123456789) == b"ERROR NOT REGISTERED"
    assert client.status() == idl.Status(0, b"")
