"""Finds the function that a call means, by Cassandra's rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import chain

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.functions import aggregates, arithmetic, casts, containers, generic, mathematics, times
from hypercell.cql.functions.signatures import KEYSPACE, Aggregate, Argument, Context, Function, Request
from hypercell.cql.syntax import ast
from hypercell.cql.types import Fit, fit_of, format_type
from hypercell.model.data_types import DataType

_GENERIC = aggregates.FACTORIES | containers.FACTORIES | generic.FACTORIES
_FACTORIES = _GENERIC | times.CLOCK_READERS
_SIGNS = {name: sign for sign, name in arithmetic.OPERATORS.items()}
_MASKS = frozenset(f"mask_{name}" for name in ("default", "hash", "inner", "null", "outer", "replace"))


@cache
def _overloads() -> dict[str, list[Function | Aggregate]]:
    found = defaultdict[str, list[Function | Aggregate]](list)
    for function in chain(*(module.functions() for module in (aggregates, arithmetic, casts, mathematics, times))):
        found[function.name].append(function)
    return dict(found)


def is_generic(name: ast.Name) -> bool:
    """Whether the function's types follow from its arguments or its receiver."""
    return name.name in _GENERIC


def resolve(
    name: ast.Name,
    arguments: Sequence[Argument],
    receiver: DataType | None,
    context: Context,
    has_marker: bool = False,
) -> Function | Aggregate:
    """The receiver helps to choose among overloads. The caller must still see that the result fits it.

    `has_marker` says that an argument is a bare bind marker, whose type an operator will not guess.
    """
    candidates: list[Function | Aggregate] = []
    if name.keyspace in (None, KEYSPACE):
        if factory := _FACTORIES.get(name.name):
            candidates = [factory(Request(name.name, arguments, receiver, context))]
        else:
            candidates = _overloads().get(name.name, [])
    if not candidates:
        raise _unknown(name)
    if len(candidates) == 1:
        return _checked(candidates[0], arguments)
    weak = []
    for candidate in candidates:
        if len(candidate.parameters) == len(arguments) and (not receiver or fit_of(candidate.returns, receiver)):
            fit = min(argument.fit(type) for argument, type in zip(arguments, candidate.parameters, strict=True))
            if fit is Fit.EXACT:
                return candidate
            if fit:
                weak.append(candidate)
    if name.name in _SIGNS and not has_marker:
        weak = [candidate for candidate in weak if candidate.parameters == (receiver, receiver)] or weak
    if len(weak) != 1:
        raise _no_single_overload(name.name, arguments, receiver, bool(weak))
    return weak[0]


def _checked(function: Function | Aggregate, arguments: Sequence[Argument]) -> Function | Aggregate:
    if len(arguments) != len(function.parameters):
        raise InvalidRequest(f"{function} cannot take {len(arguments)} argument{'s' * (len(arguments) != 1)}")
    for number, (argument, type) in enumerate(zip(arguments, function.parameters, strict=True), 1):
        if not argument.fit(type):
            raise InvalidRequest(f"argument {number} of {function} is not of type {format_type(type)}")
    return function


def _unknown(name: ast.Name) -> InvalidRequest:
    if name.name in _MASKS:
        return InvalidRequest(f"{name.name}() is not supported: Hypercell has no masking")
    if name.name.startswith("cast_as_"):
        return InvalidRequest(f"nothing can be cast to {shown(name.name.removeprefix('cast_as_'))}")
    return InvalidRequest(f"there is no function {shown('.'.join(filter(None, (name.keyspace, name.name))))}")


def _no_single_overload(
    name: str, arguments: Sequence[Argument], receiver: DataType | None, ambiguous: bool
) -> InvalidRequest:
    sign = "-" if name == arithmetic.NEGATE else _SIGNS.get(name)
    what = f"the operator {sign}" if sign else f"{name}()"
    if ambiguous:
        return InvalidRequest(f"{what} is ambiguous here; give the type of an argument, as in (int) ?")
    given = ", ".join(format_type(known) if (known := argument.likely_type()) else "?" for argument in arguments[:8])
    return InvalidRequest(
        f"no form of {what} takes ({given}){f' and gives {format_type(receiver)}' if receiver else ''}"
    )
