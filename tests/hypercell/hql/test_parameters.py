"""A parameter is one value, whatever its bytes."""

import random

import pytest

from hypercell.hql.syntax.parser import parse
from hypercell.model.errors import Code
from tests.support.storage import fails_with

PIECES = [b"'", b'"', b"\\", b"?", b";", b"--", b"/*", b"*/", b"\0", b"\xff", b"\n", b" OR ROW > ", b"')", b"X'", b"*"]
STATEMENTS = [
    b"SELECT f:? FROM t WHERE ? <= ROW < 'zz' AND f = ? AND VALUE REGEXP ? LIMIT 3",
    b"SELECT COUNT(*) FROM t WHERE (CELL = ?,? OR CELL =^ ?,'f:') -- ?",
    b"SELECT * FROM t WHERE cell = ? /* ? */ AND f =~ /a?/",
    b"INSERT INTO t VALUES ('?', 'f', \"?\"), (?,?,?), ('r', 'f', ?) IF f:q != ? AND NOT EXISTS f:?",
    b"DELETE ?, f FROM t WHERE ROW=?IF f=?",
]
HARMLESS = [b"-- ?", b"/* ? */", b"/a?/", b"'?'", b'"?"']


def with_literals(statement, values):
    for text in HARMLESS:
        statement = statement.replace(text, text.replace(b"?", b"\1"))
    pieces = statement.split(b"?")
    literals = [b" X'%b' " % next(values).hex().encode() for _ in pieces[1:]]
    return b"".join(piece + literal for piece, literal in zip(pieces, [*literals, b""], strict=True)).replace(
        b"\1", b"?"
    )


def without_offsets(part):
    if hasattr(part, "__struct_fields__"):
        return [without_offsets(getattr(part, name)) for name in part.__struct_fields__]
    if hasattr(part, "_fields"):
        return [without_offsets(getattr(part, name)) for name in part._fields if name != "offset"]
    return [*map(without_offsets, part)] if isinstance(part, list | tuple) else part


@pytest.mark.parametrize("statement", STATEMENTS)
def test_any_bytes_give_the_statement_that_hex_literals_give(statement):
    rng = random.Random(0)
    for _ in range(60):
        used = []

        def values(used=used):
            while True:
                used.append(b"".join(rng.choices(PIECES, k=rng.randrange(5))))
                yield used[-1]

        expected = parse(with_literals(statement, values()))
        assert without_offsets(parse(statement, used)) == without_offsets(expected), used


def test_an_int_stands_where_a_number_may():
    assert parse(b"SELECT * FROM t LIMIT ? OFFSET ?", [3, 0]).spec.row_limit == 3
    assert parse(b"INCREMENT n BY ? IN t WHERE ROW = ?", [-(2**63), b"r"]).amount == -(2**63)
    checks = parse(b"DELETE * FROM t WHERE ROW = 'r' IF n > ? AND n = ?", [-4, b"4"]).checks
    assert [check.value for check in checks] == [-4, b"4"]


@pytest.mark.parametrize(
    ("statement", "parameters", "cause"),
    [
        (b"SELECT * FROM t WHERE ROW = ?", [], "has no parameter; none was given"),
        (b"SELECT * FROM t WHERE ? < ROW < ?", [b"a"], "has no parameter; 1 parameter was given"),
        (b"SELECT * FROM t WHERE ROW = '?'", [b"a"], "outside strings, but 1 parameter was given"),
        (b"SELECT * FROM t LIMIT ?", [b"1"], "parameter 1 is a string, but a number goes here"),
        (b"SELECT * FROM t WHERE ROW = ?", [1], "parameter 1 is a number, but a string goes here"),
        (b"SELECT * FROM t LIMIT ?", [-1], "may not be negative"),
        (b"SELECT ? FROM t", [b"*"], "expected"),
        (b"SELECT * FROM t ?", [b"REVERSE"], "expected"),
        (b"SELECT * FROM t WHERE ROW = ? AND", [b"r"], "no more follows"),
    ],
)
def test_a_parameter_that_does_not_fit_is_refused(statement, parameters, cause):
    with fails_with(Code.HQL_PARSE_ERROR, cause):
        parse(statement, parameters)
