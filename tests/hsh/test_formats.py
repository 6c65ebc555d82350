"""The renderers, and `--format`."""

import base64
import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypercell.hql.results import Figure
from hypercell_hsh.renderers import CsvRenderer, JsonRenderer, TableRenderer
from tests.support.thrift_strategies import seeded

COLUMNS = ["name", "count", "flag", "size"]
ROWS = [["梨", 5, True, Figure(1536, "1.5 KiB")], [b"a\\b\n", 1000000, None, Figure(None, "-")]]


@pytest.fixture
def hsh(cluster, namespace, monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Oslo")

    def run(text, *flags):
        return cluster.hsh(text, "--namespace", namespace, *flags)

    assert run("CREATE TABLE t (f); INSERT INTO t VALUES ('2024-07-01 12:00', 'r', 'f:q', 'a,\"b\"');").returncode == 0
    return run


def test_a_table_lines_up_wide_characters_and_numbers():
    assert TableRenderer(COLUMNS).render(ROWS).splitlines() == [
        r" name   │ count   │ flag │ size",
        r"────────┼─────────┼──────┼─────────",
        r" 梨     │       5 │ true │ 1.5 KiB",
        r" a\\b\n │ 1000000 │      │       -",
    ]


def test_a_table_repeats_its_header_only_when_a_column_has_to_grow():
    table = TableRenderer(["key", "value"])
    batches = [[["a", "1"]], [["abc", "a long value"]], [["abcd", "2"]], [["k" * 100, "3"], ["a", "4"]], []]
    texts = [table.render(batch) for batch in batches]
    assert [text.count("┼") for text in texts] == [1, 0, 1, 1, 0]
    assert texts[3].splitlines()[-2:] == [f" {'k' * 100} │ 3", f" {'a':60} │ 4"]


def test_scripts_get_numbers_and_nulls():
    assert CsvRenderer(COLUMNS).render(ROWS) == 'name,count,flag,size\n梨,5,true,1536\n"a\\b\n",1000000,,\n'
    assert [*map(json.loads, JsonRenderer(COLUMNS).render(ROWS).splitlines())] == [
        {"name": "梨", "count": 5, "flag": True, "size": 1536},
        {"name": "a\\b\n", "count": 1000000, "flag": None, "size": None},
    ]


@seeded
@given(st.lists(st.binary() | st.text(',"\r\n x').map(str.encode), min_size=2, max_size=2))
def test_any_bytes_come_back_from_csv_and_json(row):
    _, fields = csv.reader(io.StringIO(CsvRenderer(["a", "b"]).render([row]), newline=""))
    assert [field.encode(errors="surrogateescape") for field in fields] == row
    values = json.loads(JsonRenderer(["a", "b"]).render([row])).values()
    assert [value.encode() if isinstance(value, str) else base64.b64decode(value["base64"]) for value in values] == row


def test_csv_has_only_results_on_standard_output(hsh):
    done = hsh("SELECT * FROM t DISPLAY_TIMESTAMPS; SELECT * FROM t LIMIT 0; SELECT * FROM u;", "--format", "csv")
    assert done.stdout.decode().splitlines() == [
        "timestamp,row,column,value",
        '2024-07-01 12:00:00.000000000+02:00,r,f:q,"a,""b"""',
        "row,column,value",
    ]
    assert (done.returncode, done.stderr.startswith(b"Error 22: ")) == (2, True)


def test_every_result_is_json(hsh):
    script = """DELETE f FROM t WHERE ROW = 's' TIMESTAMP '2024-01-01T00:00Z'; SELECT * FROM t RETURN_DELETES;
        DUMP TABLE t; SHOW TABLES; EXISTS TABLE t; DESCRIBE t; SHOW CREATE TABLE t; SHOW TABLE STATS t;"""
    *found, family, text, stats = map(json.loads, hsh(script, "--format", "json").stdout.splitlines())
    assert found == [
        {"row": "r", "column": "f:q", "value": 'a,"b"', "tombstone": None},
        {"row": "s", "column": "f", "value": "", "tombstone": "family"},
        {"timestamp": 1719828000 * 10**9, "row": "r", "column": "f:q", "value": 'a,"b"'},
        {"table": "t"},
        {"exists": True},
    ]
    assert (family["family"], text["text"][:14], stats["ranges"]) == ("f", "CREATE TABLE t", 1)


def test_in_a_pipe_describe_prints_the_xml(hsh):
    short, long = (hsh(f"{words} t;").stdout for words in ("DESCRIBE", "DESCRIBE TABLE"))
    assert short == long
    assert short.startswith(b"<Schema>")
