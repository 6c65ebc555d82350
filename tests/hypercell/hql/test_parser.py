import random
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypercell.hql.located_errors import StatementError
from hypercell.hql.schema_builder import edited
from hypercell.hql.schema_text import to_hql
from hypercell.hql.statements import Add, Compact, Name
from hypercell.hql.syntax.lexer import string_literal
from hypercell.hql.syntax.parser import parse
from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_STATEMENT_BYTES
from hypercell.model.scanspec import Column, Match, Pattern, Predicate
from hypercell.model.schema import Schema
from hypercell.model.schema_rules import new_schema
from hypercell_hsh.splitter import Splitter
from tests.support.thrift_strategies import seeded
from tests.support.zones import time_zone

CASES = Path(__file__).parents[2] / "hql" / "cases"


def error_of(statement):
    with pytest.raises(StatementError) as raised:
        parse(statement)
    return raised.value.shown_in(statement)


def schema_of(statement):
    parsed = parse(statement)
    empty = Schema((), parsed.group_defaults, parsed.family_defaults, parsed.group_commit_interval)
    return new_schema(edited(empty, [Add(definition) for definition in parsed.definitions]), 1)


TRICKY = [b"'", b'"', b"\\", b";", b"#", b"--", b"/*", b"*/", b"/", b":", b"=~", b"\n", b"\r", b" ", b"\\q", b"x"]
any_bytes = st.binary() | st.lists(st.sampled_from(TRICKY)).map(b"".join)


@seeded
@given(any_bytes)
def test_any_bytes_come_back_from_their_literal(value):
    spellings = {string_literal(value), b"X'%b'" % value.hex().encode()}
    if b"\\" not in value:
        spellings |= {b"'%b'" % value.replace(b"'", b"''"), b'"%b"' % value.replace(b'"', b'\\"')}
    for literal in spellings:
        script = b"INSERT INTO t VALUES (%b, 'f', %b), (GUID(), 'f', %b);\nSELECT * FROM t WHERE f = %b;" % (
            (literal,) * 4
        )
        splitter = Splitter()
        insert, select = (parse(item) for line in script.split(b"\n") for item in splitter.feed(line))
        quick, slow = insert.mutations
        assert [quick.row, quick.value, slow.value, select.spec.predicates[0].value.text] == [value] * 4


def test_a_comment_may_stand_between_any_two_words():
    plain = "CREATE TABLE IF NOT EXISTS t ( a , ACCESS GROUP g ( a ) TTL 1 )"
    for comment in ["/* ; ' */", " # ; '\n", "-- ; '\r\n"]:
        assert parse((comment + plain.replace(" ", comment) + comment).encode()) == parse(plain.encode())


def test_tuples_mean_the_same_on_the_quick_and_the_slow_path():
    tuples = b"""('r', 'f:q', "a'),('b"), ( '2020-01-01' , '\\'' , 'f' , '' )"""
    quick = parse(b"INSERT INTO t VALUES " + b",".join([tuples] * 700)).mutations
    slow = parse(b"""INSERT INTO t VALUES (GUID(), 'f:q', "a'),('b"), ('2020-01-01', GUID(), 'f', '')""").mutations
    assert [cell[1:6] for cell in quick] == [cell[1:6] for cell in slow] * 700
    assert [cell.row for cell in quick] == [b"r", b"'"] * 700
    assert slow[0].row != slow[1].row


def test_the_size_limit_is_exact():
    statement = b"INSERT INTO t VALUES ('r', 'f', '%b')"
    value = b"v" * (MAX_STATEMENT_BYTES - len(statement % b""))
    assert parse(statement % value).mutations[0].value == value
    with pytest.raises(HypercellError, match="16 MiB") as raised:
        parse(statement % value + b" ")
    assert raised.value.code is Code.HQL_PARSE_ERROR


def test_a_keyword_is_a_whole_word_and_only_where_it_may_stand():
    query = parse(b"select cellsize, row:limit, Cells FROM where WHERE row:a = 'x' OR exists = 'y' OR rows =^ 'z'")
    assert query.table == Name("where")
    assert query.spec.columns == (Column("cellsize"), Column("row", Pattern(Match.EXACT, b"limit")), Column("Cells"))
    assert [predicate.family for predicate in query.spec.predicates] == ["row", "exists", "rows"]


@pytest.mark.parametrize("where", [b"a = '1' OR a = '2' AND a = '3'", b"a = '1' AND ROW = 'r' AND a = '2' OR a = '3'"])
def test_a_mix_of_and_and_or_needs_parentheses(where):
    assert "a AND (b OR c)" in error_of(b"SELECT * FROM t WHERE " + where).cause


def test_a_regex_decodes_only_its_slashes():
    (predicate,) = parse(rb"SELECT * FROM t WHERE f:* =~ /a\/\d/").spec.predicates
    assert predicate == Predicate("f", None, Pattern(Match.REGEX, rb"a/\d"))


def test_compact():
    assert parse(b"compact table t") == Compact(Name("t"), "MAJOR", None)
    assert parse(b"COMPACT TYPE=minor TABLE t 'r'") == Compact(Name("t"), "MINOR", b"r")


def test_times_are_local():
    def seconds(text):
        return parse(b"SELECT * FROM t WHERE TIMESTAMP >= '%b'" % text).spec.start_time // 10**9

    with time_zone("America/New_York"):
        assert seconds(b"1970-01-01") == 5 * 3600
        assert seconds(b"2021-03-14 03:00") - seconds(b"2021-03-14 01:00") == 3600
        assert seconds(b"2021-11-07 02:00") - seconds(b"2021-11-07 00:00") == 3 * 3600


@pytest.mark.parametrize(
    "text",
    [
        b"2020",
        b"2020-01-01 00:00:00 or so",
        b"2020-01-32",
        b"2020-01-00",
        b"2020-01-01 24:00",
        b"2020-01-01 00:00:60",
        b"0000-01-01",
        b"2263-01-01",
        b"9999-12-31",
        b"2020-01-01 00:00:00:" + b"9" * 5000,
    ],
    ids=lambda text: text[:24].decode(),
)
def test_a_bad_timestamp_is_refused(text):
    assert "bad timestamp" in error_of(b"DELETE * FROM t WHERE ROW = 'r' VERSION '%b'" % text).cause


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        (b"SHOW TABLES;", "line 1, column 12: send one statement at a time, without its ';'"),
        (b"USE 'a", "line 1, column 5: this string has no closing quote"),
        (b"USE a /* b", "line 1, column 7: this comment has no closing */"),
        (b"USE '\xff'", "line 1, column 5: the name '\\\\xff' is not UTF-8"),
        (b"SELECT * FROM t FS = 'ab'", "line 1, column 22: FS takes one byte, other than a newline"),
    ],
)
def test_causes(statement, cause):
    assert error_of(statement).cause.splitlines()[0] == cause


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        (b"SELECT * FROM t WHERE ROW = 'a' OR ROW = 'b'", "column 33: put intervals that OR joins in parentheses"),
        (b"SELECT * FROM t ORDER BY ROW", "column 17: rows come in the order of their keys"),
        (b"SELECT * FROM t WHERE ROW IN ('a')", "column 27: there is no IN"),
        (b"select * from t where row like 'a%'", "column 27: there is no LIKE"),
        (b"DELETE FROM t WHERE ROW = 'a'", "column 13: say what to delete"),
        (b"LOAD DATA INFILE 'f' INTO TABLE t FAMILY = p", "column 35: options go between INFILE and"),
    ],
)
def test_a_habit_from_sql_is_told_what_to_write(statement, advice):
    assert advice in error_of(statement).cause


def test_the_caret_stands_under_the_place_in_a_long_line():
    _, line, caret = error_of(
        ("INSERT INTO t\nVALUES " + "('é', 'f', '\t'), " * 500 + "oops" + " x" * 500).encode()
    ).cause.split("\n")
    assert line[len(caret) - 1 :].startswith("oops")
    assert len(line) < 140


def test_show_create_table_reads_back_as_the_same_schema():
    schema = schema_of(
        b"""CREATE TABLE t ('table' TTL 3 WEEKS, 'Index' REVS 1, "1'", '2"''', X'335c', n COUNTER, INDEX 'table',
        ACCESS GROUP 'group' (n) COMPRESSOR 'bmz --offset 1' TTL 4, ACCESS GROUP empty ()) IN_MEMORY false"""
    )
    assert schema_of(to_hql("t", schema).removesuffix(";\n").encode()) == schema


def test_a_schema_statement_has_a_bound():
    with pytest.raises(HypercellError, match="2048 definitions"):
        schema_of(b"CREATE TABLE t (%b)" % b",".join(b"ACCESS GROUP g%d ()" % number for number in range(2049)))


def test_a_mangled_statement_parses_or_fails_with_an_error_that_points():
    seeded = random.Random(1)
    text = b"".join(case.read_bytes() for case in sorted(CASES.glob("*.txt")))
    statements = [re.findall(rb"\w+|'[^']*'|\S", line) for line in re.findall(rb"^([A-Z].*);$", text, re.MULTILINE)]
    tokens = [token for statement in statements for token in statement] + [b"\0", b"\xff", b"'", b"9" * 5000, b"1e999"]
    failures = 0
    for _ in range(1500):
        parts = list(seeded.choice(statements))
        parts[seeded.randrange(len(parts))] = seeded.choice([*tokens, b""])
        statement = b" ".join(parts)
        try:
            parse(statement)
        except StatementError as error:
            failures += error.shown_in(statement).cause.endswith("^")
    assert 1000 < failures < 1500
