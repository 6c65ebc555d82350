import pytest

from hsh.splitter import Command, Splitter


def split(text, typed=False):
    splitter = Splitter(typed)
    return [item for line in text.split(b"\n") for item in splitter.feed(line)], splitter.pending


@pytest.mark.parametrize(
    ("text", "items", "pending"),
    [
        (b"a; b ;;c", [b"a", b"b"], b"c"),
        (b"  a  \n\n  b\r\n;", [b"a\nb"], b""),
        (b"""a ';' ";'" 'x\\';y';""", [b"""a ';' ";'" 'x\\';y'"""], b""),
        (b"a 'one  \n  two'\n;", [b"a 'one two'"], b""),
        (b"a 'open;\nb;", [b"a 'open;\nb"], b""),
        (b"# don't\na\n# inside\nb; # after\nc # kept;", [b"a\nb", b"c # kept"], b""),
        (b"# a semicolon ends a comment; a;", [b"a"], b""),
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
    list(splitter.feed(b"a"))
    assert [splitter.would_wait(lines) for lines in ([b"b"], [b"b;"], [b"b;", b"c"], [b"\\c"])] == [
        True,
        False,
        True,
        False,
    ]
    assert splitter.pending == b"a"
