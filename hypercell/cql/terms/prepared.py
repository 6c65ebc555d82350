"""Terms that have been checked, and wait for the values of their bind markers. They are immutable."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.functions import Function
from hypercell.cql.values import UNSET, Unset, Value, join, split, validate
from hypercell.model.data_types import DataType
from hypercell.model.errors import HypercellError
from hypercell.model.limits import MAX_VALUE_BYTES
from hypercell.typed.kernels import value_check
from hypercell.typed.kernels.value_type import CompiledType

MAX_IN_VALUES = 100_000


class Term(Struct, frozen=True):
    def bind(self, values: Sequence[Value]) -> Value:
        """There must be a value for each of the statement's markers."""
        raise NotImplementedError

    @property
    def has_markers(self) -> bool:
        return False

    @property
    def is_pure(self) -> bool:
        """Whether the same values of its markers always give the same result."""
        return True


class Fixed(Term, frozen=True):
    value: bytes | None

    def bind(self, values: Sequence[Value]) -> Value:
        return self.value


class Bound(Term, frozen=True):
    index: int
    name: str
    type: CompiledType

    def bind(self, values: Sequence[Value]) -> Value:
        value = values[self.index]
        try:
            return value if value is None or value is UNSET else value_check.validate(self.type, value)
        except HypercellError as error:
            raise InvalidRequest(f"for {shown(self.name)}: {error.cause}") from None

    @property
    def has_markers(self) -> bool:
        return True


class Joined(Term, frozen=True):
    """A collection, a tuple, a user type's value or a vector."""

    type: DataType
    parts: tuple[Term, ...]

    def bind(self, values: Sequence[Value]) -> Value:
        parts = [part.bind(values) for part in self.parts]
        if UNSET in parts and not self.type.is_multi_cell:
            raise InvalidRequest(f"a part of a {self.type.kind} value cannot be unset")
        return join(self.type, [None if part is UNSET else part for part in parts])

    @property
    def has_markers(self) -> bool:
        return any(part.has_markers for part in self.parts)

    @property
    def is_pure(self) -> bool:
        return all(part.is_pure for part in self.parts)


class Called(Term, frozen=True):
    function: Function
    arguments: tuple[Term, ...]
    receiver: DataType

    def bind(self, values: Sequence[Value]) -> Value:
        arguments = [argument.bind(values) for argument in self.arguments]
        if UNSET in arguments:
            raise InvalidRequest(f"an argument of {self.function} cannot be unset")
        result = self.function.call(*arguments)
        return result if result is None or self.function.returns == self.receiver else validate(self.receiver, result)

    @property
    def has_markers(self) -> bool:
        return any(argument.has_markers for argument in self.arguments)

    @property
    def is_pure(self) -> bool:
        return self.function.pure and all(argument.is_pure for argument in self.arguments)


class InValues(Struct, frozen=True):
    """The right side of IN. Unlike a list it may hold nulls, which conditions allow."""

    def bind(self, values: Sequence[Value]) -> list[Value] | Unset | None:
        raise NotImplementedError


class ListedValues(InValues, frozen=True):
    items: tuple[Term, ...]

    def bind(self, values: Sequence[Value]) -> list[Value]:
        return [item.bind(values) for item in self.items]


class BoundValues(InValues, frozen=True):
    index: int
    type: DataType  # a list

    def bind(self, values: Sequence[Value]) -> list[Value] | Unset | None:
        value = values[self.index]
        if value is None or value is UNSET:
            return value
        check_in_length(int.from_bytes(value[:4], signed=True))
        return [None if item is None else validate(self.type.parts[0], item) for item in split(self.type, value)]


def check_in_length(count: int) -> None:
    if count > MAX_IN_VALUES:
        raise InvalidRequest(f"IN has {count} values, and may have {MAX_IN_VALUES}")


def joined(type: DataType, prepared: Iterable[Term]) -> Term:
    parts, size = [], 0
    for part in prepared:  # a short literal of a wide user type makes a long value, so count as they are made
        parts.append(part)
        size += len(part.value or b"") if isinstance(part, Fixed) else 0
        if size > MAX_VALUE_BYTES:
            raise InvalidRequest(f"a value is longer than the limit of {MAX_VALUE_BYTES} bytes")
    term = Joined(type, tuple(parts))
    if all(isinstance(part, Fixed) for part in parts):
        value = term.bind(())
        assert value is not UNSET
        return Fixed(value)
    if type.is_collection and term.has_markers:
        raise InvalidRequest(f"a bind marker cannot stand inside a {type.kind} literal; bind the whole {type.kind}")
    return term
