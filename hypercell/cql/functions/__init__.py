"""The built-in functions, casts, operators and aggregates, and the choice among their overloads.

    found = resolve(ast.Name(None, "to_date"), [Typed(TIMESTAMP)], None, Context(table, clock))
    found.parameters, found.returns, found.column_name(["ts"])
    found.call(value)                   # of a `Function`; values are bytes or None
    total = found.start()               # of an `Aggregate`
    total.add(value); total.result()

An argument is anything with the methods of `Argument`. `operator_name` and `cast_name` give the names under which
operators and casts are resolved. As in Cassandra there is no cast from a type to itself, so a selector must skip it.
A call that fails raises `FunctionFailure` or `InvalidRequest`.
"""

from hypercell.cql.functions.arithmetic import operator_name
from hypercell.cql.functions.casts import cast_name
from hypercell.cql.functions.overloads import is_generic, resolve
from hypercell.cql.functions.signatures import Accumulator, Aggregate, Argument, Context, Function, Typed

__all__ = [
    "Accumulator",
    "Aggregate",
    "Argument",
    "Context",
    "Function",
    "Typed",
    "cast_name",
    "is_generic",
    "operator_name",
    "resolve",
]
