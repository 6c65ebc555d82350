"""The parser's tables are built once, and a file that is stale or damaged is never used."""

import sys

import pytest
from lark import Lark

from hypercell.hql.located_errors import StatementError
from hypercell.hql.syntax import parser, table_cache


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(table_cache, "PATH", tmp_path / "tables")
    return table_cache.PATH


def is_built(word):
    built = []

    def build():
        built.append(word)
        return Lark(f'!start: "{word}"', parser="lalr")

    assert table_cache.load_or_build(build, word.encode()).parse(word).children == [word]
    return bool(built)


def test_tables_are_built_again_only_if_their_sources_change():
    assert [is_built(word) for word in "aabb"] == [True, False, True, False]


@pytest.mark.parametrize("kept", [0, 40, -1])
def test_a_torn_file_is_replaced(path, kept):
    is_built("a")
    path.write_bytes(path.read_bytes()[:kept])
    assert [is_built("a"), is_built("a")] == [True, False]


def test_a_file_that_cannot_be_written_is_done_without(path):
    path.mkdir()
    assert [is_built("a"), is_built("a")] == [True, True]
    assert [*path.parent.iterdir()] == [path]


def test_loaded_tables_parse_and_explain_as_built_ones_do(path, monkeypatch):
    outcomes = []
    for is_stored in (False, True):
        assert path.exists() == is_stored
        lark = parser._parser.__wrapped__()
        with monkeypatch.context() as patch:
            patch.setattr(parser, "_parser", lambda lark=lark: lark)
            with pytest.raises(StatementError) as caught:
                parser.parse(b"CREATE TABLE t (a, ACCESS GRUP g (a))")
            statement = parser.parse(b"select row:a from t where row = ? limit 1", [b"r"])
            outcomes.append((statement, str(caught.value), parser.what_may_follow(b"SELECT * FROM t ")))
    assert outcomes[0] == outcomes[1]
