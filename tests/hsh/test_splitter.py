import random

import pytest

from hypercell.hql.syntax.parser import parse
from hypercell_hsh.splitter import Command, Splitter


def split(text, typed=False):
    splitter = Splitter(typed)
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
