"""Files into typed tables and out of them."""

import gzip
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hypercell import HypercellError
from hypercell.api import typed_scan
from hypercell.bulk.typed import row_loader
from tests.analytics.typed_values import fill_with_every_type, raw_rows
from tests.support.cluster import hypercell as command

PEOPLE = "(id int PRIMARY KEY, name text, born date)"
CLEAN = "id,name,born\n1,Ann,2001-12-31\n2,,\n"


def rows_of(table):
    return sorted(tuple(row.values()) for row in table.to_arrow().to_pylist())


def test_every_type_loads_back_equal_from_every_format(keyspace, tmp_path, monkeypatch):
    monkeypatch.setattr(typed_scan, "PAGE_ROWS", 25)
    source, copy = fill_with_every_type(keyspace, "source", 40), fill_with_every_type(keyspace, "copy", 0)
    for name in ("a.csv", "a.tsv", "a.jsonl.gz", "a.parquet", "a.arrow"):
        keyspace.cql("DELETE FROM copy WHERE k IN (0, 1, 2, 3, 4, 100, 101)")
        assert source.to_file(tmp_path / name) == copy.load_file(tmp_path / name) == 42
        assert raw_rows(keyspace, "copy") == raw_rows(keyspace, "source"), name


@pytest.mark.parametrize("columns", [["k"], ["k", "v"], ["k", "v", "w"]])
def test_text_that_looks_like_null_a_header_or_a_cell_loads_back(keyspace, create_typed, tmp_path, columns):
    definition = f"({', '.join(f'{name} text' for name in columns)}, PRIMARY KEY (k))"
    source, copy = create_typed(definition), create_typed(definition, "copy")
    texts = ["k", "NULL", "\\N", "\\e", " ", "#a\tb", '"', "a,b;c", "\r", "\ufeff", '{"a": 1}']
    source.load_arrow(
        {"k": texts, "v": ["v", "", None, *texts[3:]], "w": ["w", *texts[1:]]}, ignore_unknown_columns=True
    )
    for name, options in [("a.csv", {}), ("a.tsv", {}), ("b", {"format": "tsv"}), ("c.csv", {"separator": "|"})]:
        source.to_file(tmp_path / name, **options)
        keyspace.cql("DELETE FROM copy WHERE k IN ?", [texts])
        copy.load_file(tmp_path / name, **options)
        assert copy.to_arrow() == source.to_arrow(), name


def test_other_programs_read_an_export(create_typed, tmp_path):
    table = create_typed("(k int PRIMARY KEY, at timestamp, price decimal, tags list<text>)")
    table.load_arrow({"k": [1], "at": ["2024-01-31 12:00:00.5+01:00"], "price": [Decimal("1.50")], "tags": [["a"]]})
    for name in ("a.csv", "a.jsonl", "a.parquet", "none.parquet"):
        table.to_file(tmp_path / name, where="k = 2" if name == "none.parquet" else None)
    assert (tmp_path / "a.csv").read_text() == 'k,at,price,tags\n1,2024-01-31 11:00:00.500Z,1.50,"[""a""]"\n'
    assert (tmp_path / "a.jsonl").read_text() == '{"k":1,"at":"2024-01-31 11:00:00.500Z","price":1.50,"tags":["a"]}\n'
    assert duckdb.sql(f"SELECT price, tags FROM '{tmp_path}/a.parquet'").fetchall() == [(Decimal("1.50"), ["a"])]
    assert table.load_file(tmp_path / "none.parquet") == 0


def test_a_failed_export_leaves_the_earlier_file(keyspace, create_typed, tmp_path):
    table = create_typed("(k int PRIMARY KEY, at timestamp)")
    keyspace.cql(f"INSERT INTO t (k, at) VALUES (1, {2**60})")
    (file := tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(HypercellError, match=r"the column 'at' has a value .* outside the years"):
        table.to_file(file)
    assert ([*tmp_path.iterdir()], file.read_text()) == ([file], "earlier")


@pytest.mark.filterwarnings("ignore:line 3 is the header", "ignore:the first field has no name")
def test_a_file_as_people_save_it_gives_the_same_rows(keyspace, create_typed, tmp_path):
    table, found = create_typed(PEOPLE), []
    for saved in [
        CLEAN.encode(),
        gzip.compress(CLEAN.encode()),
        CLEAN.replace("\n", "\r\n").replace(",", ";").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        b"People\n\nID, Name, Born\n1, Ann, 31 Dec 2001\n,,\n2, ,\n",
        b",born,id,name,\n0,2001-12-31 00:00:00,1.0,Ann,\n1,,2.0,NULL,\n",
        b"id,name,born\n1,Ann,12/31/2001\nid,name,born\n2,,\n",
        b"#id\tname\tborn\r\n1\tAnn\t2001-12-31\r\n2\t\\N\t\r\n",
        b'{"id": 1, "name": "Ann", "born": "2001-12-31"}\n{"id": "2"}\n',
    ]:
        keyspace.cql("DELETE FROM t WHERE id IN (1, 2)")
        (tmp_path / "people").write_bytes(saved)
        assert table.load_file(tmp_path / "people") == 2
        found.append(rows_of(table))
    assert str(found[0]) == "[(1, datetime.date(2001, 12, 31), 'Ann'), (2, None, None)]"
    assert found == [found[0]] * len(found)


def test_bad_lines_are_named_and_the_rest_is_loaded(create_typed, tmp_path):
    table = create_typed(PEOPLE)
    (file := tmp_path / "a.csv").write_text('id,name,born\n1,"a\nb",\nx,b,\n3,c,1/2/2003\n1,d,\n,e,\n4,f\n5,g,\n')
    with pytest.raises(HypercellError) as caught:
        table.load_file(file)
    assert caught.value.cause.split("\n  ") == [
        "bad lines skipped: 5; rows loaded: 2",
        "line 4: 'x' does not fit the column 'id' (int): it is not a number",
        "line 5: '1/2/2003' does not fit the column 'born' (date): it can be read in two ways; give `date_order`",
        "line 6: an earlier row has the same primary key (id = '1'); give `keep_last` if the last is to win",
        "line 7: in the column 'id', which is in the primary key, the value is null",
        "line 8: it has 2 fields, and the header has 3",
    ]
    assert rows_of(table) == [(1, None, "a\nb"), (5, None, "g")]
    file.write_text("id,name\n" + ",a\n" * 5000)
    with pytest.raises(HypercellError, match="the first 1000 records are all bad"):
        table.load_file(file)


def test_many_bad_lines_cost_few_conversions(create_typed, tmp_path, monkeypatch):
    table, fit, calls = create_typed("(id int PRIMARY KEY, n int, name text)"), row_loader.fit, []
    monkeypatch.setattr(row_loader, "fit", lambda *arguments: calls.append(1) or fit(*arguments))
    table.load_arrow({"id": [1], "name": ["kept"]})
    lines = (f'{{"id": {n}, "n": "NA", "name": "x"}}' if n % 2 == 0 else f'{{"id": {n}, "n": 5}}' for n in range(3000))
    (file := tmp_path / "a.jsonl").write_text("\n".join([*lines, '{"id": 3, "n": 6}']))
    with pytest.raises(HypercellError, match=r"skipped: 1501; rows loaded: 1500\n  line 1: 'NA' .*\n  line 3: 'NA'"):
        table.load_file(file)
    assert len(calls) < 30
    assert rows_of(table) == [(n, 5, "kept" if n == 1 else None) for n in range(1, 3000, 2)]


def test_values_that_fit_only_apart_are_all_loaded(create_typed, tmp_path):
    """Only Arrow reads the year 0, and only Python the other spelling."""
    table = create_typed(PEOPLE)
    (file := tmp_path / "a.csv").write_text("id,born\n1,0000-01-01\n2,2001-12-31\n3,31 Dec 2001\n4,2001-12-31\n")
    assert table.load_file(file) == table.count() == 4


def test_in_json_a_null_deletes_and_a_missing_key_does_not(create_typed, tmp_path):
    table = create_typed("(id int PRIMARY KEY, name text)")
    table.load_arrow({"id": [1, 2, 3], "name": [*"abc"]})
    (file := tmp_path / "a.jsonl").write_text('{"id": 1}\n{"id": 2, "name": null}\n{"id": 3, "name": "z"}\n')
    table.load_file(file)
    assert rows_of(table) == [(1, "a"), (2, None), (3, "z")]
    file.write_text('{"id": 1}\n{"id": 2, "age": 7}\n')
    with pytest.raises(HypercellError, match=r"line number 2: .* no column 'age'; add it, or give `ignore_unknown"):
        table.load_file(file)


def test_a_table_for_text_gets_types_that_lose_nothing(keyspace, tmp_path):
    lines = [
        "id,zip,x,ok,day,at,big,none",
        f"1,12,1,true,2024-01-31,2024-01-31,{2**70},",
        "2,007,1.5,,,2024-01-31 10:00,1,",
    ]
    (file := tmp_path / "a.csv").write_text("\n".join(lines))
    table = keyspace.create_table("t", file, partition_key="id")
    assert table.columns() == {
        "id": "bigint",
        "zip": "text",
        "x": "double",
        "ok": "boolean",
        "day": "date",
        "at": "timestamp",
        "big": "text",
        "none": "text",
    }
    assert table.load_file(file) == 2


def test_a_folder_gives_its_files_the_fields_in_its_names(keyspace, tmp_path):
    pq.write_to_dataset(pa.table({"year": [2023, 2024], "n": [1, 2]}), tmp_path, ["year"])
    table = keyspace.create_table("t", tmp_path, partition_key="year")
    assert (table.load_file(tmp_path), rows_of(table)) == (2, [(2023, 1), (2024, 2)])


@pytest.mark.long
def test_export_and_import(small_cluster, keyspace, create_typed, tmp_path):
    source, copy = create_typed(PEOPLE), create_typed(PEOPLE, "copy")
    source.load_arrow({"id": [1], "name": ["a\tb"]})
    place = f"--dir={small_cluster.dir}", f"--namespace={keyspace.path}"
    lines = command("export", *place, "t").stdout
    assert lines == "#id\tborn\tname\n1\t\ta\\tb\n"
    (tmp_path / "lines").write_text(lines + "1\t\tc\n")
    assert command("import", *place, "--keep-last", "copy", tmp_path / "lines").returncode == 0
    assert rows_of(copy) == [(1, None, "c")]
