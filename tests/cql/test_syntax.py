import random

import pytest

from hypercell.cql.errors import CqlSyntaxError, InvalidRequest
from hypercell.cql.syntax import ast, parse, quote_name, quote_string
from hypercell.cql.syntax.ast import Action, Call, ColumnRef, Constant, ConstantKind, Marker, Name, Operation, Operator
from hypercell.cql.syntax.keywords import RESERVED, UNRESERVED
from hypercell.model.data_types import Kind
from hypercell.model.limits import MAX_NESTING, MAX_STATEMENT_BYTES
from tests.cql.oracle import ASKS_CASSANDRA, assert_same, outcome
from tests.cql.statements import INVALID, VALID, WORDS, mutated

ONE, A, T = Constant(ConstantKind.INTEGER, "1"), ColumnRef("a"), Name(None, "t")
INT = ast.TypeName(Kind.INT)


def parses(text):
    return outcome(parse, text) is not CqlSyntaxError


def selector(text):
    return parse(f"SELECT {text} FROM t").statement.selectors[0].expression


def test_what_parses_and_what_does_not():
    assert [text for text in VALID if not parses(text)] == []
    assert [text for text in INVALID if parses(text)] == []


def test_every_kind_of_statement_has_a_case():
    assert {type(parse(text).statement) for text in VALID} == set(ast.Statement.__args__)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a + 1 * a", Operation("+", (A, Operation("*", (ONE, A))))),
        ("a - a - 1", Operation("-", (Operation("-", (A, A)), ONE))),
        ("-a[1]", Operation("-", (ast.ElementRef(A, ONE),))),
        ('A."F"[1..]', ast.SliceRef(ast.FieldRef(A, "F"), ONE, None)),
        ("a.f(a)", Call(Name("a", "f"), (A,))),
        ("(int) 1", ast.TypeHint(INT, ONE)),
        ("(a) - 1", Operation("-", (ast.TupleLiteral((A,)), ONE))),
        ("{a: 1}", ast.MapLiteral(((A, ONE),))),
        ("count(1)", Call(Name("system", "count_rows"), ())),
        ("count(null)", Call(Name(None, "count"), (ast.Null(),))),
        ("ttl(a.f)", ast.CellProperty("ttl", ast.FieldRef(A, "f"))),
        ("$$'' -- $ $$", Constant(ConstantKind.STRING, "'' -- $ ")),
        ("'a''\n/*'", Constant(ConstantKind.STRING, "a'\n/*")),
        ("-nan", Constant(ConstantKind.FLOAT, "NaN")),
        ("1e5", Constant(ConstantKind.FLOAT, "1e5")),
        ("-1d2H", Constant(ConstantKind.DURATION, "-1d2H")),
        ("P1D", Constant(ConstantKind.DURATION, "P1D")),
        ("P1Dx", ColumnRef("p1dx")),
        ("a // 1\r -- 2\n", A),
    ],
)
def test_selectors(text, expected):
    assert selector(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "SELECT JSON a AS b FROM t WHERE a[1] > 1 ORDER BY a DESC PER PARTITION LIMIT 1 LIMIT ?",
            ast.Select(
                T,
                (ast.Selector(A, "b"),),
                (ast.Relation("a", Operator.GT, ONE, key=ONE),),
                order_by=(ast.Ordering("a", descending=True),),
                per_partition_limit=ONE,
                limit=Marker(0),
                json=True,
            ),
        ),
        ("SELECT json AS b FROM t", ast.Select(T, (ast.Selector(ColumnRef("json"), "b"),))),
        (
            "UPDATE t USING TTL ? SET a = 1 + a, b -= 1, c = c -1, d.f = 1 WHERE (a) IN ? IF a IN (1)",
            ast.Update(
                T,
                (
                    ast.Assignment("a", Action.PREPEND, ONE),
                    ast.Assignment("b", Action.SUBTRACT, ONE),
                    ast.Assignment("c", Action.ADD, Constant(ConstantKind.INTEGER, "-1")),
                    ast.Assignment("d", Action.SET, ONE, field="f"),
                ),
                (ast.TupleRelation(("a",), Operator.IN, Marker(1)),),
                (ast.Relation("a", Operator.IN, ast.InList((ONE,))),),
                using=ast.Using(ttl=Marker(0)),
            ),
        ),
        (
            "BEGIN COUNTER BATCH INSERT INTO t JSON ? DEFAULT UNSET USING TIMESTAMP 1 APPLY BATCH",
            ast.Batch("counter", (ast.InsertJson(T, Marker(0), default_unset=True, using=ast.Using(timestamp=ONE)),)),
        ),
        (
            "CREATE CUSTOM INDEX ON t (KEYS(a)) USING 'sai' WITH OPTIONS = {'x': true}",
            ast.CreateIndex(None, T, (ast.IndexTarget("a", "keys"),), True, "sai", {"options": {"x": "true"}}),
        ),
        (
            "CREATE USER Ann2 WITH PASSWORD 'p'",
            ast.CreateRole("Ann2", ast.RoleOptions(password="p", login=True)),
        ),
        (
            "REVOKE SELECT, EXECUTE ON k.t FROM Bob",
            ast.GrantPermissions(frozenset({"select"}), ast.Resource("table", "k", "t"), "bob", revoke=True),
        ),
        (
            "ALTER TABLE t ADD a 'FrozenType(ListType(org.apache.cassandra.db.marshal.Int32Type))'",
            ast.AlterTable(T, ast.AddColumns((ast.ColumnDefinition("a", ast.TypeName(Kind.LIST, (INT,), True)),))),
        ),
    ],
)
def test_statements(text, expected):
    assert parse(text).statement == expected


def test_markers_are_numbered_in_the_order_of_the_text():
    assert parse('SELECT ? FROM t WHERE a = :A AND b IN :"B" LIMIT :a').markers == (None, "a", "B", "a")
    with pytest.raises(InvalidRequest, match="65535 bind markers"):
        parse(f"SELECT * FROM t WHERE a IN ({'?, ' * 65_535}?)")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1, column 1: expected a statement, but found the end of the statement"),
        ("SELECT a\n  /* é\n */ FORM t", "line 3, column 5: expected FROM, but found 'FORM'"),
        ("SELECT a FROM order", "line 1, column 15: expected a table, but found 'order' (a reserved word needs double"),
        ('UPDATE t SET a = ["b"]', "line 1, column 19: expected a value, but found '\"b\"' (a string needs single"),
        ("SELECT f(a FROM t", "line 1, column 12: expected ',' or ')', but found 'FROM'"),
        ("SELECT a,\n 'b FROM t", "line 2, column 2: this string has no closing quote"),
        ("SELECT a FROM t\0", "line 1, column 16: the character '\\x00' cannot stand here"),
        ("SELECT a FROM t /* x */ \x1b", "line 1, column 25: the character '\\x1b' cannot stand here"),
        ("SELECT '\ud800'", "character 9 of the statement is half of a surrogate pair"),
    ],
    ids=ascii,
)
def test_an_error_gives_its_place_and_cause(text, message):
    with pytest.raises(CqlSyntaxError) as error:
        parse(text)
    assert str(error.value).startswith(message)


@pytest.mark.parametrize(
    ("before", "middle", "after"),
    [
        *((opening, "1", closing) for opening, closing in ("()", "[]", "{}", ("f(", ")"), ("{1: ", "}"))),
        *((prefix, "a", "") for prefix in ("- ", "(int) ", "a + ", "a * ")),
        *(("", "a", suffix) for suffix in (".f", "[1]")),
        ("cast(", "a", " AS int)"),
    ],
)
def test_nesting_is_limited(before, middle, after):
    selector(before * MAX_NESTING + middle + after * MAX_NESTING)
    for depth in MAX_NESTING + 1, 5000:
        with pytest.raises(CqlSyntaxError, match="nested more than 64 deep"):
            selector(before * depth + middle + after * depth)


@pytest.mark.parametrize(
    "text",
    [
        f"SELECT {'(' * 40}a{' + 1' * 20}){' + 1' * 20}{')' * 39} FROM t",
        f"SELECT * FROM t WHERE {'(' * 65}a = 1{')' * 65}",
        f"CREATE TYPE u (a {'list<' * 65}int{'>' * 65})",
        f"CREATE TYPE u (a '{'ListType(' * 5000}')",
    ],
    ids=["operators after parentheses", "relations", "types", "classes"],
)
def test_other_nesting_is_limited(text):
    with pytest.raises(CqlSyntaxError, match=r"nested|custom type"):
        parse(text)


def test_the_size_of_a_statement_is_limited():
    head = "INSERT INTO t JSON '"
    assert parse(f"{head}{'x' * (MAX_STATEMENT_BYTES - len(head) - 1)}'")
    with pytest.raises(InvalidRequest, match="longer than the limit"):
        parse(f"{head}{'é' * (MAX_STATEMENT_BYTES // 2)}'")


@pytest.mark.parametrize("piece", ["/* ", "-- ", "$ ", "(a < ", "1", "1d", "P1", "''", "a", " ", "(map<"])
def test_text_that_invites_rescanning_is_read_once(piece):
    """In quadratic time, each of these would run into the tests' timeout."""
    assert not parses(f"SELECT {piece * 300_000} FROM")


def test_quoted_names_and_strings_parse_back():
    for text in [*RESERVED, *UNRESERVED, "A", 'a"b', "a b", "1a", "_a", "é", "p1d", "'", "\0"]:
        assert selector(f"f({quote_name(text)}, {quote_string(text)})").arguments == (
            ColumnRef(text),
            Constant(ConstantKind.STRING, text),
        )


class TestAgainstCassandra:
    pytestmark = ASKS_CASSANDRA

    def verdicts(self, oracle, texts):
        replies = oracle.prepare(texts)  # which runs nothing
        return [(text, parses(text), reply is not CqlSyntaxError) for text, reply in zip(texts, replies, strict=True)]

    def test_the_cases_are_true_of_cassandra(self, oracle):
        assert_same(self.verdicts(oracle, VALID + INVALID))

    def test_the_same_words_are_reserved(self, oracle):
        forms = ["SELECT a FROM {}", "SELECT a FROM t WHERE a = {}()", "DROP TYPE {}"]
        assert_same(self.verdicts(oracle, [form.format(word) for form in forms for word in RESERVED | UNRESERVED]))

    def test_changed_statements_parse_in_both_or_in_neither(self, oracle):
        rng = random.Random(1)
        texts = [text for text in VALID if "ON FUNCTION" not in text]  # Cassandra looks it up while it parses
        assert_same(self.verdicts(oracle, [mutated(rng, rng.choice(texts), WORDS) for _ in range(2000)]))
