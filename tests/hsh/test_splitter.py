import random

import pytest

from hypercell.cql.syntax import parse as parse_cql
from hypercell.hql.syntax.parser import parse
from hypercell_hsh.splitter import Command, Splitter


def split(text, typed=False, in_keyspace=False):
    splitter = Splitter(typed, lambda: in_keyspace)
    return [item for line in text.split(b"\n") for item in splitter.feed(line)], splitter.pending


@pytest.mark.parametrize(
    ("text", "items", "pending"),
    [
        (b"a; b ;;c", [b"a", b"b"], b"c"),
        (b"  a  \n\n  b\r\n;", [b"a  \n\n  b"], b""),
        (b"""a ';' ";'" 'x\\';y';""", [b"""a ';' ";'" 'x\\';y'"""], b""),
        (b"a 'one;  \r\n\n# two\n\\q\n''three'\n;", [b"a 'one;  \r\n\n# two\n\\q\n''three'"], b""),
        (b"a 'open;\nb;", [], b"a 'open;\nb;"),
        (b"# don't\na\n# in;side\nb; # after\nc -- not yet;", [b"a\n# in;side\nb"], b"c -- not yet;"),
        (b"# SELECT * FROM t; DROP TABLE t;\n-- a; b;", [], b""),
        (b"/* a;\nquit\n*/ /* b;\n*/\nquit", [Command("quit")], b""),
        (b"/* a;\n*/ b /* c;\n*/;", [b"b /* c;\n*/"], b""),
        (b"a:/;'#/; b =~\n/;\n*/; USE /c; d;", [b"a:/;'#/", b"b =~\n/;\n*/", b"USE /c", b"d"], b""),
        (b"\xef\xbb\xbfa;\n\xef\xbb\xbf# b;\n\xef\xbb\xbfquit", [b"a", Command("quit")], b""),
        (b"QUIT", [Command("quit")], b""),
        (b"a; exit 3;", [b"a", Command("exit", b"3")], b""),
        (
            b"? select;\n. my file\n\\!ls; ls;",
            [Command("help", b"select"), Command("source", b"my file"), Command("system", b"ls; ls;")],
            b"",
        ),
        (b"source a; quit; # done", [Command("source", b"a"), Command("quit")], b""),
        (b"helpful;", [b"helpful"], b""),
        (
            b"CREATE TABLE t (\nsource_ip,\nsource TTL 1,\nexit\n);",
            [b"CREATE TABLE t (\nsource_ip,\nsource TTL 1,\nexit\n)"],
            b"",
        ),
        (b"a\n\\p", [Command("print")], b"a"),
    ],
)
def test_splitting(text, items, pending):
    assert split(text) == (items, pending)


def test_a_person_may_clear_a_statement_with_a_word():
    assert split(b"a\nclear_sky,\nclear", typed=True) == ([Command("clear")], b"a\nclear_sky,")


def test_asking_whether_lines_are_complete_changes_nothing():
    splitter = Splitter()
    splitter.feed(b"a")
    assert [splitter.would_wait(lines) for lines in ([b"b"], [b"b;"], [b"b;", b"c"], [b"\\c"])] == [
        True,
        False,
        True,
        False,
    ]
    assert splitter.pending == b"a"


def test_a_script_is_cut_where_the_parser_ends_its_statements():
    rng, tricky = random.Random(1), [b";", b"#", b"--", b"/*", b"\n", b":", b"=~", b"x", b"\\/", b"\\\\", b'"', b"'"]

    def noise(*banned):
        return b"".join(rng.choices([each for each in tricky if each not in banned], k=rng.randrange(5)))

    def gap():
        return rng.choice(
            [b" ", b"\n", b" #%b\n" % noise(b"\n"), b" --%b\r\n" % noise(b"\n"), b" /* %b */" % noise(b"/*")]
        )

    for _ in range(300):
        statements = []
        for _ in range(3):
            regex, string = b"/%b/" % noise(b"/*"), b"'%b'" % noise().replace(b"'", b"''")
            words = b"SELECT", b"f:", regex, b"FROM t WHERE f =~", regex, b"OR f:", string, b"=", string
            statements.append(b"".join(gap() + word for word in words) + gap())
        items, pending = split(b";".join(statements) + b";")
        assert ([*map(parse, items)], pending) == ([*map(parse, statements)], b"")


@pytest.mark.parametrize(
    ("line", "mark"),
    [(b"a 'it's';", "'"), (b'a "b', '"'), (b"a /* b", "/*"), (b"a =~ /b", "/"), (b"a:/* b", "/*"), (b"a 'b' =~", "")],
)
def test_the_token_that_a_line_leaves_open(line, mark):
    splitter = Splitter()
    splitter.feed(line)
    assert splitter.open_token == mark


@pytest.mark.parametrize(
    ("in_keyspace", "statements"),
    [
        (True, [rb"SELECT 'a\' FROM t", rb"LOAD DATA INFILE 'a\';' INTO TABLE t", b"SELECT $$;'\n;$$", b"SELECT a:/b"]),
        (True, [b"BEGIN\nUNLOGGED BATCH a; 'apply'; -- apply\nb;\napply BATCH", b"BEGIN", b"SELECT batch", b"x"]),
        (True, [b"SELECT a // it's;\nFROM t", b'SELECT "a;""b"', b"CREATE\nSNAPSHOT s # it's\nFROM TABLE t"]),
        (
            False,
            [rb"INSERT INTO k.t (a) VALUES ('\')", rb"INSERT INTO t VALUES ('\';')", b"BEGIN BATCH a; APPLY BATCH"],
        ),
        (False, [b"SELECT a,\nb\nFROM k\n.t WHERE a = $$;$$", b"CREATE\nKEYSPACE k // it's\nWITH a"]),
    ],
)
@pytest.mark.parametrize("between", [b";", b"; // it's\n# it's; /*\n", b"; /* ;\n' */ "])
def test_each_statement_is_cut_by_the_rules_of_its_language(in_keyspace, statements, between):
    assert split(between.join([*statements, b""]), in_keyspace=in_keyspace) == (statements, b"")


def test_a_cql_script_is_cut_where_the_parser_ends_its_statements():
    rng, tricky = random.Random(2), [";", "#", "--", "//", "/*", "\n", "\\", '"', "'", "$", " apply batch ", "x"]

    def noise(*banned):
        return "".join(rng.choices([each for each in tricky if each not in banned], k=rng.randrange(5)))

    def words(*each):
        line_comment = rng.choice([" --", " //"]) + noise("\n") + "\n"
        return "".join(word + rng.choice([" ", "\n", line_comment, f" /* {noise('/*')} */"]) for word in each)

    def delete():
        name, string = '"a' + noise().replace('"', '""') + '"', "'" + noise().replace("'", "''") + "'"
        return words("DELETE", "FROM t WHERE", name, "IN (", string, ",", f"$${noise('$')}$$", ")")

    for _ in range(300):
        batch = words("BEGIN", "BATCH", delete(), ";", delete(), rng.choice(["", ";"]), "APPLY", "BATCH")
        statements = rng.sample([delete(), delete(), batch], 3)
        items, pending = split(";".join([*statements, ""]).encode(), in_keyspace=True)
        assert ([parse_cql(f"{item.decode()}\n") for item in items], pending) == ([*map(parse_cql, statements)], b"")
