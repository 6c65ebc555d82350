import pytest

from tests.support.thrift import Entry, decoded, fails, idl

INSERT = "INSERT INTO t VALUES ('r', 'a:q', 'v')"


def set_fields(result):
    return {name: value for name, value in vars(result).items() if value is not None}


def values(client, ns):
    return [cell.value for cell in client.get_cells(ns, "t", idl.ScanSpec(versions=1))]


@pytest.mark.parametrize("verb", ["query", "exec"])
@pytest.mark.parametrize(("suffix", "encoding"), [("", ""), ("2", "_as_arrays"), ("_as_arrays", "_as_arrays")])
def test_each_form_of_the_call(client, ns, verb, suffix, encoding):
    run = getattr(client, f"hql_{verb}{suffix}")
    assert set_fields(run(ns, "SELECT * FROM t")) == {"cells": []}
    assert set_fields(run(ns, f"  {INSERT}\n")) == {}
    (entry,) = decoded(encoding, run(ns, "SELECT * FROM t DISPLAY_TIMESTAMPS").cells)
    assert entry == Entry(b"r", b"a", b"q", b"v", entry.timestamp)
    assert set_fields(run(ns, "SHOW TABLES")) == {"results": [b"t"]}


def test_statements_that_answer_with_text(client, namespace):
    ns = client.namespace_open(namespace)
    assert set_fields(client.hql_query(ns, "SHOW TABLES")) == {}
    assert set_fields(client.hql_query(ns, "CREATE TABLE t (f)")) == {}
    client.hql_query(ns, "CREATE NAMESPACE inner")
    assert client.hql_query(ns, "GET LISTING").results == [b"inner\t(namespace)", b"t"]
    assert client.hql_query(ns, "EXISTS TABLE t").results == [b"true"]
    assert client.hql_query(ns, "DESCRIBE TABLE t").results == [client.table_get_schema_str(ns, "t")]
    (statement,) = client.hql_query(ns, "SHOW CREATE TABLE t").results
    assert statement.endswith(b";\n")


def test_counts_conditions_truncate_and_range_deletes(client, ns):
    client.hql_query(ns, INSERT)
    assert client.hql_query(ns, f"{INSERT} IF a:q >= 'v' AND NOT EXISTS a:other").results == [b"true"]
    assert client.hql_query(ns, "SELECT COUNT(*) FROM t").results == [b"1"]
    for statement in ("TRUNCATE t", "DELETE * FROM t WHERE ROW =^ 'r'"):
        client.hql_query(ns, INSERT)
        assert set_fields(client.hql_query(ns, statement)) == {}
        assert values(client, ns) == []


def test_noflush_returns_the_mutator(client, ns):
    result = client.hql_exec(ns, INSERT, True, False)
    assert list(set_fields(result)) == ["mutator"]
    assert values(client, ns) == []
    client.mutator_close(result.mutator)
    assert values(client, ns) == [b"v"]


def test_unbuffered_returns_a_scanner(client, ns):
    client.hql_query(ns, INSERT)
    result = client.hql_exec_as_arrays(ns, "SELECT * FROM t", False, True)
    assert list(set_fields(result)) == ["scanner"]
    assert [cell.value for cell in client.next_cells(result.scanner)] == [b"v"]
    client.scanner_close(result.scanner)


def test_the_flags_with_load_data_and_dump_table(cluster, client, ns):
    (cluster.dir / "files" / f"{ns}.tsv").write_text("#row\tcolumn\tvalue\nr\ta\tloaded\n")
    result = client.hql_exec(ns, f"LOAD DATA INFILE '{ns}.tsv' INTO TABLE t", True, True)
    assert list(set_fields(result)) == ["mutator"]
    client.mutator_close(result.mutator)
    assert [cell.value for cell in client.hql_exec(ns, "DUMP TABLE t", True, False).cells] == [b"loaded"]
    scanner = client.hql_exec(ns, "DUMP TABLE t", False, True).scanner
    assert [cell.value for cell in client.next_cells(scanner)] == [b"loaded"]
    assert set_fields(client.hql_exec(ns, f"SELECT * FROM t INTO FILE '{ns}.out'", True, True)) == {}
    assert (cluster.dir / "files" / f"{ns}.out").read_text().endswith("r\ta\tloaded\n")


def test_errors_echo_the_call_and_give_the_cause(client, ns):
    with fails(11, f"HYPERTABLE HQL parse error - namespace={ns} noflush=0 unbuffered=0: "):
        client.hql_exec(ns, "CREATE ROLE ann WITH PASSWORD = 'secret'", False, False)
    with fails(11, f"HYPERTABLE HQL parse error - namespace={ns} hql=SELEKT 1 noflush=0 unbuffered=0: "):
        client.hql_exec(ns, "SELEKT 1")
    for code, statement in [(11, "SHOW TABLES;"), (41, "USE '/'"), (22, "SELECT * FROM missing")]:
        with fails(code):
            client.hql_query(ns, statement)
    with fails(9, "unknown column family 'nope'"):
        client.hql_query(ns, f"{INSERT}, ('r', 'nope', 'v')")
    assert values(client, ns) == []


def test_files_are_confined_to_one_directory(cluster, client, ns, tmp_path):
    files = cluster.dir / "files"
    files.mkdir(exist_ok=True)
    for folder in (files, tmp_path):
        (folder / f"{ns}.tsv").write_text("#row\tcolumn\tvalue\nr\ta\tloaded\n")
    with fails(57, "thrift.files_dir"):
        client.hql_query(ns, f"LOAD DATA INFILE '{tmp_path}/{ns}.tsv' INTO TABLE t")
    assert values(client, ns) == []
    assert set_fields(client.hql_query(ns, f"LOAD DATA INFILE '{ns}.tsv' INTO TABLE t")) == {}
    assert values(client, ns) == [b"loaded"]


@pytest.mark.parametrize("noflush", [False, True])
def test_the_warning_of_a_load_is_its_result(cluster, client, ns, noflush):
    (cluster.dir / "files").mkdir(exist_ok=True)
    (cluster.dir / "files" / f"{ns}.csv").write_text("A title\nid,a\nr,v\n")
    result = client.hql_exec(ns, f"LOAD DATA INFILE '{ns}.csv' INTO TABLE t", noflush, False)
    assert result.results == [b"line 2 is the header; the text above it was skipped"]
    assert (result.mutator is not None) == noflush
