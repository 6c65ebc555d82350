"""The grammar of the options after WITH."""

from __future__ import annotations

from hypercell.cql.errors import shown
from hypercell.cql.syntax import ast
from hypercell.cql.syntax.expressions import CONSTANTS, constant
from hypercell.cql.syntax.keywords import UNRESERVED
from hypercell.cql.syntax.tokens import Tokens


def options(tokens: Tokens) -> ast.Options:
    tokens.expect("with")
    found: ast.Options = {}
    tokens.several(lambda tokens: _add_option(tokens, found), "and")
    return found


def table_options(tokens: Tokens) -> tuple[tuple[ast.Ordering, ...], ast.Options, bool]:
    """Return the clustering order, the options, and whether COMPACT STORAGE was given."""
    order: list[ast.Ordering] = []
    found: ast.Options = {}
    compact = False
    while tokens.accept("and" if order or found or compact else "with"):
        if tokens.peek(1) != "=" and tokens.accept_phrase("compact", "storage"):
            compact = True
        elif tokens.peek(1) != "=" and tokens.accept_phrase("clustering", "order", "by"):
            order += tokens.enclosed(_clustering_order)
        else:
            _add_option(tokens, found)
    return tuple(order), found, compact


def option_map(tokens: Tokens) -> dict[str, str]:
    found: dict[str, str] = {}

    def add_entry(tokens: Tokens) -> None:
        if (key := _constant_text(tokens)) in found:
            raise tokens.error(f"{shown(key)} is given twice", tokens.at - 1)
        tokens.expect(":")
        found[key] = _constant_text(tokens)

    tokens.enclosed(add_entry, "{}", may_be_empty=True)
    return found


def _clustering_order(tokens: Tokens) -> ast.Ordering:
    return ast.Ordering(tokens.name("a column"), tokens.one_of("asc", "desc") == "desc")


def _add_option(tokens: Tokens, found: ast.Options) -> None:
    if (name := tokens.name("an option")) in found:
        raise tokens.error(f"the option {shown(name)} is given twice", tokens.at - 1)
    tokens.expect("=")
    if tokens.peek() in UNRESERVED:
        found[name] = tokens.words[tokens.at]
        tokens.take()
    else:
        found[name] = option_map(tokens) if tokens.peek() == "{" else _constant_text(tokens)


def _constant_text(tokens: Tokens) -> str:
    if tokens.peek() not in CONSTANTS:
        raise tokens.expected("a constant")
    return constant(tokens).text
