"""The grammar of SELECT, and of the WHERE and IF clauses."""

from __future__ import annotations

from hypercell.cql.syntax import ast
from hypercell.cql.syntax.expressions import MARKERS, constant, selector, starts_selector, term
from hypercell.cql.syntax.tokens import Tokens

_COMPARISONS = {operator.value: operator for operator in ast.Operator if not operator[0].isalpha()}


def select(tokens: Tokens) -> ast.Select:
    json, distinct = _modifier(tokens, "json"), _modifier(tokens, "distinct")
    chosen = selectors(tokens)
    tokens.expect("from")
    return ast.Select(
        tokens.qualified_name(),
        chosen,
        where(tokens) if tokens.accept("where") else (),
        tokens.several(selector) if tokens.accept_phrase("group", "by") else (),
        tokens.several(_ordering) if tokens.accept_phrase("order", "by") else (),
        integer(tokens) if tokens.accept_phrase("per", "partition", "limit") else None,
        integer(tokens) if tokens.accept("limit") else None,
        tokens.accept_phrase("allow", "filtering"),
        distinct,
        json,
    )


def selectors(tokens: Tokens) -> tuple[ast.Selector, ...]:
    return () if tokens.accept("*") else tokens.several(_aliased_selector)


def where(tokens: Tokens) -> ast.Where:
    return tokens.several(_restriction, "and")


def condition(tokens: Tokens) -> ast.Relation:
    column, key, field = column_part(tokens)
    if tokens.accept("in"):
        return ast.Relation(column, ast.Operator.IN, _in_values(tokens), key, field)
    whole = key is None and field is None
    operator = _contains(tokens) if whole and tokens.accept("contains") else _comparison(tokens)
    return ast.Relation(column, operator, term(tokens), key, field)


def column_part(tokens: Tokens) -> tuple[str, ast.Expression | None, str | None]:
    """Parse `column`, `column[key]` or `column.field`."""
    column = tokens.column()
    if tokens.accept("."):
        return column, None, tokens.name("a field")
    return column, _key(tokens), None


def integer(tokens: Tokens) -> ast.Integer:
    if tokens.peek() in MARKERS:
        return tokens.marker()
    if tokens.peek() != ast.ConstantKind.INTEGER:
        raise tokens.expected("an integer or a bind marker")
    return constant(tokens)


def _modifier(tokens: Tokens, word: str) -> bool:
    """JSON and DISTINCT can also be the names of columns."""
    if tokens.peek() == word and (tokens.peek(1) in ("*", "-") or starts_selector(tokens, tokens.at + 1)):
        return tokens.accept(word)
    return False


def _aliased_selector(tokens: Tokens) -> ast.Selector:
    return ast.Selector(selector(tokens), tokens.name("an alias") if tokens.accept("as") else None)


def _ordering(tokens: Tokens) -> ast.Ordering:
    column = tokens.column()
    nearest_to = term(tokens) if tokens.accept_phrase("ann", "of") else None
    return ast.Ordering(column, not tokens.accept("asc") and tokens.accept("desc"), nearest_to)


def _restriction(tokens: Tokens) -> ast.Relation | ast.TupleRelation | ast.TokenRelation | ast.IndexExpression:
    if not tokens.accept("expr("):
        return _relation(tokens)
    index = tokens.name("an index")
    tokens.expect(",")
    value = term(tokens)
    tokens.expect(")")
    return ast.IndexExpression(index, value)


def _relation(tokens: Tokens) -> ast.Relation | ast.TupleRelation | ast.TokenRelation:
    if tokens.peek() == "(":
        return _tuple_relation(tokens) if tokens.peek(2) in (",", ")") else _in_parentheses(tokens)
    if tokens.accept("token"):
        return ast.TokenRelation(tokens.enclosed(Tokens.column), _comparison(tokens), term(tokens))
    column, key = tokens.column(), _key(tokens)
    if key is None and tokens.peek() not in _COMPARISONS:
        if tokens.accept("in"):
            return ast.Relation(column, ast.Operator.IN, _in_values(tokens))
        if tokens.accept("contains"):
            return ast.Relation(column, _contains(tokens), term(tokens))
        if tokens.accept("like"):
            return ast.Relation(column, ast.Operator.LIKE, term(tokens))
        if tokens.accept_phrase("is", "not", "null"):
            return ast.Relation(column, ast.Operator.IS_NOT, ast.Null())
    return ast.Relation(column, _comparison(tokens), term(tokens), key)


def _in_parentheses(tokens: Tokens) -> ast.Relation | ast.TupleRelation | ast.TokenRelation:
    tokens.descend()
    tokens.expect("(")
    relation = _relation(tokens)
    tokens.expect(")")
    tokens.depth -= 1
    return relation


def _tuple_relation(tokens: Tokens) -> ast.TupleRelation:
    columns = tokens.enclosed(Tokens.column)
    if not tokens.accept("in"):
        operator = _comparison(tokens)
        return ast.TupleRelation(columns, operator, tokens.marker() if tokens.peek() in MARKERS else _tuple(tokens))
    if tokens.peek() in MARKERS:
        return ast.TupleRelation(columns, ast.Operator.IN, tokens.marker())
    items = tokens.enclosed(Tokens.marker) if tokens.peek(1) in MARKERS else tokens.enclosed(_tuple, may_be_empty=True)
    return ast.TupleRelation(columns, ast.Operator.IN, ast.InList(items))


def _tuple(tokens: Tokens) -> ast.TupleLiteral:
    return ast.TupleLiteral(tokens.enclosed(term))


def _key(tokens: Tokens) -> ast.Expression | None:
    if not tokens.accept("["):
        return None
    key = term(tokens)
    tokens.expect("]")
    return key


def _in_values(tokens: Tokens) -> ast.Marker | ast.InList:
    return tokens.marker() if tokens.peek() in MARKERS else ast.InList(tokens.enclosed(term, may_be_empty=True))


def _contains(tokens: Tokens) -> ast.Operator:
    return ast.Operator.CONTAINS_KEY if tokens.accept("key") else ast.Operator.CONTAINS


def _comparison(tokens: Tokens) -> ast.Operator:
    if tokens.peek() not in _COMPARISONS:
        raise tokens.expected("an operator")
    return _COMPARISONS[tokens.take()]
