"""The grammar of terms, and of selectors, which are terms in which columns may stand."""

from __future__ import annotations

from collections.abc import Callable

from hypercell.cql.syntax import ast
from hypercell.cql.syntax.keywords import FUNCTION_NAMES
from hypercell.cql.syntax.lexer import QUOTED, WORD
from hypercell.cql.syntax.tokens import COLUMN_NAMES, NAMES, Tokens, unquote
from hypercell.cql.syntax.type_names import after_type_in_parentheses, native_type, type_name

Parser = Callable[[Tokens], ast.Expression]

CONSTANTS: dict[str, ast.ConstantKind] = {kind: kind for kind in ast.ConstantKind}
MARKERS = ("?", ":")

_FUNCTION_NAMES = FUNCTION_NAMES | {WORD, QUOTED}
_OPERATORS = frozenset("+-*/%")
_LITERAL_STARTS = frozenset({*CONSTANTS, *MARKERS, "null", "(", "[", "{"})
_SELECTOR_STARTS = _LITERAL_STARTS | NAMES | {"token"}
_SPECIAL_FLOATS = {"nan": "NaN", "-nan": "NaN", "infinity": "Infinity", "-infinity": "-Infinity"}
_STRING, _FLOAT = ast.ConstantKind.STRING, ast.ConstantKind.FLOAT


def constant(tokens: Tokens) -> ast.Constant:
    kind, word = CONSTANTS[tokens.kinds[tokens.at]], tokens.words[tokens.at]
    tokens.at += 1
    if kind is _STRING:
        return ast.Constant(kind, unquote(word))
    return ast.Constant(kind, _SPECIAL_FLOATS.get(word.lower(), word) if kind is _FLOAT else word)


def term(tokens: Tokens) -> ast.Expression:
    """It stops before `+ column`, which belongs to an UPDATE's assignment."""
    if tokens.kinds[tokens.at] in CONSTANTS and tokens.kinds[tokens.at + 1] not in _OPERATORS:  # by far the commonest
        return constant(tokens)
    return _operations(tokens, ("+", "-"), _term_product, stop_at_column=True)


def selector(tokens: Tokens) -> ast.Expression:
    if tokens.kinds[tokens.at] in NAMES and tokens.kinds[tokens.at + 1] in (",", "from"):
        return ast.ColumnRef(tokens.name())
    return _operations(tokens, ("+", "-"), _selector_product)


def function_name(tokens: Tokens) -> ast.Name:
    return tokens.qualified_name("a function", _FUNCTION_NAMES)


def starts_call(tokens: Tokens, at: int) -> bool:
    kinds = tokens.kinds
    if kinds[at] in NAMES and kinds[at + 1] == ".":
        at += 2
    return kinds[at] in _FUNCTION_NAMES and kinds[at + 1] == "("


def starts_column(tokens: Tokens, at: int) -> bool:
    """Whether a column stands here, and no term."""
    return tokens.kinds[at] in COLUMN_NAMES and not _starts_simple_term(tokens, at)


def starts_selector(tokens: Tokens, at: int) -> bool:
    """A column may be called `as`, so `AS alias` must be told from it."""
    if tokens.kinds[at] == "as" and tokens.kinds[at + 1] in NAMES:
        return tokens.kinds[at + 1] == "as" and tokens.kinds[at + 2] in NAMES
    return tokens.kinds[at] in _SELECTOR_STARTS


def _operations(
    tokens: Tokens, operators: tuple[str, ...], operand: Parser, stop_at_column: bool = False
) -> ast.Expression:
    outer, tokens.deepest = tokens.deepest, tokens.depth
    left = operand(tokens)
    while (operator := tokens.kinds[tokens.at]) in operators:
        if stop_at_column and operator == "+" and starts_column(tokens, tokens.at + 1):
            break
        tokens.reach(tokens.deepest + 1)  # all that came before moves a level down
        tokens.at += 1
        left = ast.Operation(operator, (left, _nested(tokens, operand)))
    tokens.deepest = max(outer, tokens.deepest)
    return left


def _nested(tokens: Tokens, parse: Parser) -> ast.Expression:
    tokens.descend()
    parsed = parse(tokens)
    tokens.depth -= 1
    return parsed


def _items(tokens: Tokens, item: Parser, brackets: str, may_be_empty: bool = True) -> tuple[ast.Expression, ...]:
    tokens.descend()
    items = tokens.enclosed(item, brackets, may_be_empty)
    tokens.depth -= 1
    return items


def _literal(tokens: Tokens, item: Parser) -> ast.Expression:
    kind = tokens.peek()
    if kind in CONSTANTS:
        return constant(tokens)
    if kind in MARKERS:
        return tokens.marker()
    if kind == "[":
        return ast.ListLiteral(_items(tokens, item, "[]"))
    if kind == "(":
        return ast.TupleLiteral(_items(tokens, item, "()", may_be_empty=False))
    if kind == "{":
        return _braces(tokens, item)
    tokens.expect("null")
    return ast.Null()


def _braces(tokens: Tokens, item: Parser) -> ast.Expression:
    def field(tokens: Tokens) -> tuple[str, ast.Expression]:
        name = tokens.name("a field")
        tokens.expect(":")
        return name, item(tokens)

    def value_for(key: ast.Expression) -> tuple[ast.Expression, ast.Expression]:
        tokens.expect(":")
        return key, item(tokens)

    tokens.descend()
    tokens.expect("{")
    parsed: ast.Expression
    if tokens.peek() == "}":
        parsed = ast.SetLiteral(())
    elif item is term and tokens.peek() in NAMES and tokens.peek(1) == ":":
        parsed = ast.FieldsLiteral(tokens.several(field))
    else:
        first = item(tokens)
        if tokens.peek() == ":":
            entries = [value_for(first)]
            while tokens.accept(","):
                entries.append(value_for(item(tokens)))
            parsed = ast.MapLiteral(tuple(entries))
        else:
            parsed = ast.SetLiteral((first, *(tokens.several(item) if tokens.accept(",") else ())))
    tokens.expect("}")
    tokens.depth -= 1
    return parsed


def _type_hint(tokens: Tokens, operand: Parser) -> ast.TypeHint:
    tokens.expect("(")
    type = type_name(tokens)
    tokens.expect(")")
    return ast.TypeHint(type, _nested(tokens, operand))


def _cast(tokens: Tokens, operand: Parser) -> ast.Cast:
    tokens.expect("cast", "(")
    parsed = _nested(tokens, operand)
    tokens.expect("as")
    type = native_type(tokens)
    tokens.expect(")")
    return ast.Cast(parsed, type)


def _term_product(tokens: Tokens) -> ast.Expression:
    return _operations(tokens, ("*", "/", "%"), _signed_term)


def _signed_term(tokens: Tokens) -> ast.Expression:
    return ast.Operation("-", (_nested(tokens, _simple_term),)) if tokens.accept("-") else _simple_term(tokens)


def _starts_simple_term(tokens: Tokens, at: int) -> bool:
    kind = tokens.kinds[at]
    return kind in _LITERAL_STARTS or (kind == "cast" and tokens.kinds[at + 1] == "(") or starts_call(tokens, at)


def _simple_term(tokens: Tokens) -> ast.Expression:
    kind = tokens.peek()
    if kind == "(" and _starts_type_hint(tokens, _starts_simple_term):
        return _type_hint(tokens, _simple_term)
    if kind in _LITERAL_STARTS:
        return _literal(tokens, term)
    if starts_call(tokens, tokens.at):
        return ast.Call(function_name(tokens), _items(tokens, term, "()"))
    if kind == "cast":
        return _cast(tokens, _simple_term)
    raise tokens.expected("a value", " (a string needs single quotes)" if kind in (WORD, QUOTED) else "")


def _starts_type_hint(tokens: Tokens, starts_operand: Callable[[Tokens, int], bool]) -> bool:
    if (after := after_type_in_parentheses(tokens)) is None:
        return False
    if tokens.kinds[after] == ":":  # in {('a'): 1} it starts no marker
        return tokens.kinds[after + 1] in NAMES and not _starts_simple_term(tokens, after + 1)
    return starts_operand(tokens, after)


def _selector_product(tokens: Tokens) -> ast.Expression:
    return _operations(tokens, ("*", "/", "%"), _signed_selector)


def _signed_selector(tokens: Tokens) -> ast.Expression:
    if tokens.accept("-"):
        return ast.Operation("-", (_nested(tokens, _signed_selector),))
    return _with_parts(tokens, _simple_selector)


def _with_parts(tokens: Tokens, whole: Parser) -> ast.Expression:
    """Parse a selector, and any `.field`, `[key]` and `[low..high]` after it."""
    outer, tokens.deepest = tokens.deepest, tokens.depth
    parsed = whole(tokens)
    while tokens.peek() in (".", "["):
        tokens.reach(tokens.deepest + 1)
        if tokens.take() == ".":
            parsed = ast.FieldRef(parsed, tokens.name("a field"))
            continue
        low = None if tokens.peek() == ".." else _nested(tokens, term)
        if tokens.accept("..") or low is None:
            parsed = ast.SliceRef(parsed, low, None if low and tokens.peek() == "]" else _nested(tokens, term))
        else:
            parsed = ast.ElementRef(parsed, low)
        tokens.expect("]")
    tokens.deepest = max(outer, tokens.deepest)
    return parsed


def _simple_selector(tokens: Tokens) -> ast.Expression:
    kind = tokens.peek()
    if kind == "(" and _starts_type_hint(tokens, starts_selector):
        return _type_hint(tokens, _simple_selector)
    if kind in _LITERAL_STARTS:
        return _literal(tokens, selector)
    if starts_call(tokens, tokens.at):
        return _selector_call(tokens)
    if kind == "cast" and tokens.peek(1) == "(":
        return _cast(tokens, selector)
    if kind in ("writetime", "maxwritetime", "ttl") and tokens.peek(1) == "(":
        tokens.at += 2
        operand = _nested(tokens, lambda tokens: _with_parts(tokens, _column))
        tokens.expect(")")
        return ast.CellProperty(kind, operand)
    return _column(tokens)


def _column(tokens: Tokens) -> ast.ColumnRef:
    return ast.ColumnRef(tokens.name("a column"))


def _selector_call(tokens: Tokens) -> ast.Call:
    count_rows = ast.Call(ast.Name("system", "count_rows"), ())
    if tokens.peek() == "count" and tokens.peek(2) == "*":
        tokens.expect("count", "(", "*", ")")
        return count_rows
    match call := ast.Call(function_name(tokens), _items(tokens, selector, "()")):
        case ast.Call(ast.Name(None | "system", "count"), (ast.Constant(),)):
            return count_rows
    return call
