"""The parser's place among the tokens, and the small pieces of grammar that every part uses."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import TypeVar

from hypercell.cql.errors import CqlSyntaxError, InvalidRequest, shown
from hypercell.cql.syntax import ast
from hypercell.cql.syntax.keywords import RESERVED, UNRESERVED
from hypercell.cql.syntax.lexer import EMPTY_NAME, END, QUOTED, WORD, error_at, tokenize
from hypercell.model.limits import MAX_NESTING

MAX_MARKERS = 0xFFFF  # the protocol counts values in 16 bits
NAMES = UNRESERVED | {WORD, QUOTED}
COLUMN_NAMES = NAMES | {EMPTY_NAME}  # no table has such a column, but Cassandra's grammar allows it

T = TypeVar("T")


class Tokens:
    __slots__ = ("at", "deepest", "depth", "kinds", "markers", "text", "words")

    def __init__(self, text: str) -> None:
        self.text = text
        self.words, self.kinds = tokenize(text)
        self.at = 0
        self.markers: list[str | None] = []
        self.depth = 0  # of what is being parsed
        self.deepest = 0  # that the current operand has reached

    def peek(self, ahead: int = 0) -> str:
        return self.kinds[self.at + ahead]

    def take(self) -> str:
        """Step over a token, and return its kind."""
        self.at += 1
        return self.kinds[self.at - 1]

    def accept(self, kind: str) -> bool:
        if self.kinds[self.at] == kind:
            self.at += 1
            return True
        return False

    def accept_phrase(self, first: str, *rest: str) -> bool:
        """If the first word is there, the rest must be."""
        if self.kinds[self.at] != first:
            return False
        self.expect(first, *rest)
        return True

    def expect(self, *kinds: str) -> None:
        for kind in kinds:
            if self.kinds[self.at] != kind:
                raise self.expected(kind.upper() if kind.isalpha() else kind if " " in kind else repr(kind))
            self.at += 1

    def one_of(self, *kinds: str) -> str:
        if self.kinds[self.at] not in kinds:
            raise self.expected(f"{', '.join(kinds[:-1]).upper()} or {kinds[-1].upper()}")
        return self.take()

    def literal(self, kind: ast.ConstantKind) -> str:
        """Return the text of a constant."""
        self.expect(kind)
        word = self.words[self.at - 1]
        return unquote(word) if kind is ast.ConstantKind.STRING else word

    def integer(self, bits: int) -> int:
        text = self.literal(ast.ConstantKind.INTEGER)
        if len(text) > bits or not -(1 << bits - 1) <= int(text) < 1 << bits - 1:
            raise self.error(f"{shown(text)} does not fit {bits} bits", self.at - 1)
        return int(text)

    def name(self, what: str = "a name", kinds: Container[str] = NAMES) -> str:
        kind, word = self.kinds[self.at], self.words[self.at]
        if kind not in kinds:
            raise self.expected(what, " (a reserved word needs double quotes)" if word.lower() in RESERVED else "")
        self.at += 1
        return word[1:-1].replace('""', '"') if word[0] == '"' else word.lower()

    def column(self) -> str:
        return self.name("a column", COLUMN_NAMES)

    def qualified_name(self, what: str = "a table", kinds: Container[str] = NAMES) -> ast.Name:
        keyspace = None
        if self.kinds[self.at + 1] == ".":
            keyspace = self.name("a keyspace")
            self.at += 1
        return ast.Name(keyspace, self.name(what, kinds))

    def if_exists(self) -> bool:
        return self.accept_phrase("if", "exists")

    def if_not_exists(self) -> bool:
        return self.accept_phrase("if", "not", "exists")

    def marker(self) -> ast.Marker:
        if len(self.markers) == MAX_MARKERS:
            raise InvalidRequest(f"a statement can have at most {MAX_MARKERS} bind markers")
        self.markers.append(None if self.one_of("?", ":") == "?" else self.name("the name of a bind marker"))
        return ast.Marker(len(self.markers) - 1)

    def several(self, parse: Callable[[Tokens], T], separator: str = ",") -> tuple[T, ...]:
        items = [parse(self)]
        while self.kinds[self.at] == separator:
            self.at += 1
            items.append(parse(self))
        return tuple(items)

    def enclosed(self, parse: Callable[[Tokens], T], brackets: str = "()", may_be_empty: bool = False) -> tuple[T, ...]:
        self.expect(brackets[0])
        items = () if may_be_empty and self.kinds[self.at] == brackets[1] else self.several(parse)
        if not self.accept(brackets[1]):
            raise self.expected(f"',' or {brackets[1]!r}")
        return items

    def descend(self) -> None:
        """Enter a nested part. The caller lowers `depth` again."""
        self.depth += 1
        self.reach(self.depth)

    def reach(self, depth: int) -> None:
        if depth > MAX_NESTING:
            raise self.error(f"this is nested more than {MAX_NESTING} deep, counting each operator as a level")
        self.deepest = max(self.deepest, depth)

    def expected(self, what: str, hint: str = "") -> CqlSyntaxError:
        if self.kinds[self.at] == END:
            return self.error(f"expected {what}, but found {END}{hint}")
        if self.kinds[1] in ("role", "user") and self.kinds[0] in ("create", "alter"):
            return self.error(f"expected {what}{hint}")  # what was found may be a password
        return self.error(f"expected {what}, but found {shown(self.words[self.at])}{hint}")

    def error(self, cause: str, index: int | None = None) -> CqlSyntaxError:
        return error_at(self.text, self.at if index is None else index, cause)


def unquote(string: str) -> str:
    return string[1:-1].replace("''", "'") if string[0] == "'" else string[2:-2]
