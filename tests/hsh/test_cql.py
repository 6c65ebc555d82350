"""hsh on typed tables, as scripts use it."""

import csv
import io
import json
import re
from pathlib import Path

import pytest

import hypercell
from hypercell.hql.syntax.parser import what_may_follow
from hypercell_hsh.help import CQL_TOPICS, help_text
from hypercell_hsh.language import is_cql
from tests.cql.oracle import REPLICATION

MANUAL = Path(__file__).parents[2] / "docs" / "hsh.md"
TEXT = 'a\tb\n"c", \\ é'
BREAK = "\nsystem printf '\\f'\n"


@pytest.fixture(scope="module")
def hsh(cluster):
    with hypercell.connect(dir=cluster.dir) as db:
        db.cql(f"CREATE KEYSPACE hsh WITH {REPLICATION}")
        db.cql("CREATE TABLE hsh.t (p int, c int, s text, d double, m map<text, decimal>, b blob, PRIMARY KEY (p, c))")
        db.cql("INSERT INTO hsh.t (p, c, s, d, m, b) VALUES (1, 1, ?, NaN, {'k': 1.50}, 0x00ff)", [TEXT])
        db.cql("INSERT INTO hsh.t (p, c, s) VALUES (1, 2, '')")
        db.execute("CREATE TABLE 'hsh/old' (f)")
        yield lambda text, *flags, **options: cluster.hsh(text, *flags, **options)
        db.execute("DROP TABLE 'hsh/old'")
        db.cql("DROP KEYSPACE hsh")


def outputs(hsh, statements):
    """Return what each statement printed, errors included, without its echo."""
    script = b"".join(statement + b"\nsystem printf '\\f'\n" for statement in statements)
    parts = hsh(script, "--test-mode").stdout.decode(errors="replace").split("\f")[:-1]
    return [
        "\n".join(part.split("\n")[each.count(b"\n") + 1 : -2]) for each, part in zip(statements, parts, strict=True)
    ]


def test_each_format_keeps_text_and_tells_null_from_empty(hsh):
    def printed(format):
        return hsh("SELECT s, d, m, b FROM hsh.t WHERE p = 1;", "--format", format).stdout.decode()

    assert printed("tsv") == 'a\\tb\\n"c", \\\\ é\tNaN\t{"k": 1.50}\t0x00ff\n\t\\N\t\\N\t\\N\n'
    text = printed("csv")
    assert [*csv.reader(io.StringIO(text))][:2] == [["s", "d", "m", "b"], [TEXT, "NaN", '{"k": 1.50}', "0x00ff"]]
    assert text.endswith('\n"",,,\n')
    assert [json.loads(line, parse_float=str) for line in printed("json").splitlines()] == [
        {"s": TEXT, "d": "NaN", "m": {"k": "1.50"}, "b": "0x00ff"},
        {"s": "", "d": None, "m": None, "b": None},
    ]


def test_a_result_of_several_pages_has_one_header_and_its_warning_once(hsh):
    keys = ", ".join(map(str, range(5001)))
    script = f"""USE hsh; UPDATE t SET s = '\\' WHERE p = 2 AND c IN ({keys});
        SELECT c, count(*) FROM t WHERE p IN (2, 3) GROUP BY p, c; DELETE FROM t WHERE p = 2 -- the end"""
    done = hsh(script, "--format", "csv")
    assert (done.returncode, done.stdout.decode().split()) == (0, ["c,count", *(f"{c},1" for c in range(5001))])
    assert done.stderr.count(b"warning: Aggregation query") == 1


def test_moving_about_and_the_hints(hsh):
    cell_table = "/hsh/old is a cell table.*USE '/'.* name it 'hsh/old'"
    expected = [
        (b"DESCRIBE KEYSPACES;", "(?m)^hsh\tkeyspace\thsh$"),
        (b"SHOW KEYSPACES;", "(?m)^hsh\tkeyspace\thsh$"),
        (b"RENAME TABLE 'hsh/t' TO 'hsh/u';", "CQL cannot rename"),
        (b"ALTER TABLE 'hsh/t' KEEP CHANGES 1 DAY;", "write ALTER TABLE keyspace.table WITH cdc = true"),
        (b"ALTER TABLE hsh.t KEEP CHANGES 1 DAY;", "write WITH cdc = true"),
        (b"ALTER TABLE 'hsh/old' WITH cdc = true;", "write KEEP CHANGES 7 DAYS"),
        (b"ALTER TABLE hsh.old WITH cdc = true;", "write KEEP CHANGES 7 DAYS"),
        (b"source 'absent.cql';", "cannot read 'absent.cql'"),
        (b"DESCRIBE hsh;", "^CREATE KEYSPACE hsh(?s:.*)CREATE TABLE hsh.t"),
        (b"SHOW CREATE TABLE 'hsh/t';", "^CREATE TABLE hsh.t"),
        (b"SELECT * FROM 'hsh/t';", "/hsh/t is a typed table; use CQL for it, and name it hsh.t"),
        (b"CREATE TABLE u (p int PRIMARY KEY);", "This is CQL.*USE one, or write keyspace.table"),
        (b"COMPACT TABLE hsh.t;", "write t after USE hsh, or 'hsh/t' in /"),
        (b"SELECT * FROM hsh.old;", cell_table),
        (b"USE HSH; SELECT c FROM t WHERE p = 1;", "^1\n2$"),
        (b"INSERT INTO old VALUES ('r', 'f', 'v');", cell_table),
        (b"DROP TABLE old;", cell_table),
        (b"DESCRIBE old;", cell_table),
        (b"INSERT INTO t VALUES ('r', 'f', 'v');", "name the columns"),
        (b"CREATE TABLE u (p string PRIMARY KEY);", "no type 'string'; CQL calls it text"),
        (b"SELECT '\xc3\xa9',\n  * FROM t;", r"line 2, column 3: .*\n    \* FROM t\n    \^$"),
        (b"SELECT '\xff' FROM t;", "line 1, column 9: CQL must be UTF-8"),
        (b"SELEC * FROM t;", r"did you mean SELECT\?"),
        (b"COPY t TO 'a.csv';", "INTO FILE 'path'"),
        (b"SELECT * FROM t WHERE p = ?;", "1 bind marker"),
        (b"STATUS; EXISTS TABLE t; SHOW TABLES;", "^Hypertable OK\ntrue\nold\nt$"),
        (b"SHOW TABLE STATS t;", "(?m)^/hsh/t "),
        (b"CREATE MATERIALIZED VIEW v AS SELECT * FROM t WHERE p = 1 AND c > 0 PRIMARY KEY (c, p);", "^$"),
        (b"SHOW CREATE TABLE v; DROP MATERIALIZED VIEW v;", "^CREATE MATERIALIZED VIEW hsh.v"),
        (b"help select", "ALLOW FILTERING"),
        (b"USE system; SELECT cluster_name FROM local;", "^Hypercell$"),
        (b"USE hsh; USE absent;", "there is no namespace /hsh/absent"),
        (b"USE '/'; INSERT INTO 'hsh/old' VALUES ('r', 'f', '\\';'); SELECT * FROM 'hsh/old';", "^r\tf\t';$"),
        (b"help select", "CELL_LIMIT"),
    ]
    found = outputs(hsh, [statement for statement, _ in expected])
    assert [(each, text) for each, text in zip(expected, found, strict=True) if not re.search(each[1], text)] == []


def test_a_table_tells_null_from_the_word(hsh):
    done = hsh("SELECT (text)'null' AS word, d FROM hsh.t WHERE p = 1 AND c = 2", "--format", "table")
    assert " 'null' │ null\n" in done.stdout.decode()


def test_nan_and_the_infinities_are_not_null_within_a_collection(hsh):
    select = "SELECT (list<double>)[NaN, 1.5] AS l, (map<float, int>){-Infinity: 1} AS m FROM hsh.t WHERE p = 1 LIMIT 1"
    assert hsh(select).stdout == b'["NaN", 1.5]\t{"-Infinity": 1}\n'
    assert json.loads(hsh(select, "--format", "json").stdout) == {"l": ["NaN", 1.5], "m": {"-Infinity": 1}}


def test_a_mistyped_statement_does_not_show_its_password(hsh):
    slips = [b"CREATE ROEL a WITH PASSWORD = 'secret';", b"CREATE ROLE a WITH PASWORD = 'secret';"]
    found = outputs(hsh, [*slips, b"USE hsh;", *slips])
    assert [("line 1, column" in text, "secret" in text) for text in found if text] == [(True, False)] * 4


def test_a_script_stops_at_an_error_of_cql(hsh):
    done = hsh("SELECT nothing FROM t; STATUS;", "--namespace", "hsh", "--format", "json")
    assert (done.returncode, done.stdout, b"'nothing'" in done.stderr) == (2, b"", True)


def test_a_regex_of_hql_is_not_searched_for_the_name_of_a_keyspace():
    assert not is_cql(b"SELECT f: /a from b.c/ FROM t", in_keyspace=False)


def test_inside_a_keyspace_only_the_statements_that_cql_has_are_taken_for_it():
    words = {word for word in what_may_follow(b"") if word.isalpha() and is_cql(word.encode(), in_keyspace=True)}
    assert words - {"DESC"} <= {topic.split()[0].upper() for topic in CQL_TOPICS}


@pytest.mark.parametrize("topic", CQL_TOPICS)
def test_each_topic_is_listed_and_found_from_either_language(topic):
    assert topic.upper() in help_text("", in_keyspace=True)
    assert CQL_TOPICS[topic] in help_text(topic, in_keyspace=True) == help_text(f"cql {topic}", in_keyspace=False)


@pytest.mark.long
def test_the_examples_of_the_manual(cluster, tmp_path):
    def plain(text):
        """The shared cluster has other ranges and servers."""
        text = re.sub(r"tokens \S+ *│ rs\d+", "tokens", text.strip("\n"))
        return re.sub(" +", " ", re.sub("─+", "─", text))

    examples = re.findall(r"^```sql\n(.*?)```\n```text\n(.*?)```", MANUAL.read_text(), re.MULTILINE | re.DOTALL)
    cleaning = "DROP SNAPSHOT wet; USE '/'; DROP TABLE stations; DROP KEYSPACE weather;"
    done = cluster.hsh(BREAK.join([*(script for script, _ in examples), cleaning]), "--format", "table", cwd=tmp_path)
    assert (done.returncode, len(examples)) == (0, 4), done.stderr
    assert [*map(plain, done.stdout.decode().split("\f")[:-1])] == [plain(text) for _, text in examples]
    assert b"Total rows:  2\n" in done.stderr
