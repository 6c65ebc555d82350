"""What functions, aggregates and their arguments are."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from msgspec import Struct

from hypercell.cql.errors import FunctionFailure, InvalidRequest
from hypercell.cql.types import Fit, fit_of, format_type
from hypercell.cql.values import from_python, to_python
from hypercell.cql.values.serialized import BadValue
from hypercell.model.data_types import DataType
from hypercell.model.typed_schema import TypedTable

KEYSPACE = "system"


class Signature(Struct, frozen=True, kw_only=True):
    name: str
    parameters: tuple[DataType, ...]
    returns: DataType
    heading: str = ""  # the format of `column_name`, if it is not the usual one

    def column_name(self, arguments: Sequence[str]) -> str:
        """Return what a result calls this function of arguments with these names."""
        return self.heading.format(*arguments) if self.heading else f"{KEYSPACE}.{self.name}({', '.join(arguments)})"

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(format_type, self.parameters))})"


class Function(Signature, frozen=True, kw_only=True):
    call: Callable[..., bytes | None]
    pure: bool = True  # the same arguments always give the same result
    monotonic: bool = False  # in its first argument, so GROUP BY may use it if the others are constant


class Accumulator(Protocol):
    def add(self, value: bytes | None = None) -> None:
        """Take a row's argument. `count_rows` has none."""

    def result(self) -> bytes | None: ...


class Aggregate(Signature, frozen=True, kw_only=True):
    start: Callable[[], Accumulator]


class Argument(Protocol):
    def fit(self, receiver: DataType) -> Fit: ...

    def likely_type(self) -> DataType | None:
        """Return the type that it has when nothing asks for another. A bare marker or null has none."""

    def list_length(self) -> int | None:
        """Return the number of items if it is `[...]`, which may also be a vector."""


class Typed(Struct, frozen=True):
    """An argument whose type is known, such as a column."""

    type: DataType

    def fit(self, receiver: DataType) -> Fit:
        return fit_of(self.type, receiver)

    def likely_type(self) -> DataType:
        return self.type

    def list_length(self) -> None:
        return None


class Context(Struct, frozen=True):
    table: TypedTable | None = None  # for token()
    clock: Callable[[], int] = time.time_ns  # nanoseconds from 1970, for now() and its like


class Request(Struct, frozen=True):
    """A call of a function that has no list of overloads, but is made to suit."""

    name: str
    arguments: Sequence[Argument]
    receiver: DataType | None
    context: Context

    def only_argument(self) -> DataType:
        if len(self.arguments) != 1:
            raise InvalidRequest(f"{self.name}() takes 1 argument, not {len(self.arguments)}")
        if not (type := self.arguments[0].likely_type()):
            raise InvalidRequest(f"the type of the argument of {self.name}() is not known; give it, as in (int) ?")
        return type


Factory = Callable[[Request], Function | Aggregate]


def on_objects(
    name: str, parameters: Sequence[DataType], returns: DataType, compute: Callable[..., Any], **traits: Any
) -> Function:
    """Make a function from one on Python objects. It gives null if an argument is null, or is an empty number."""

    def call(*values: bytes | None) -> bytes | None:
        arguments = list(map(to_python, parameters, values))
        if None in arguments:
            return None
        try:
            return from_python(returns, compute(*arguments))
        except (ArithmeticError, BadValue) as error:
            raise failure(name, parameters, error) from None

    return Function(name=name, parameters=tuple(parameters), returns=returns, call=call, **traits)


def failure(name: str, parameters: Sequence[DataType], error: Exception) -> FunctionFailure:
    types = [format_type(type) for type in parameters]
    return FunctionFailure(f"{name.lstrip('_')}({', '.join(types)}) failed: {error}", KEYSPACE, name, types)


def spellings(name: str) -> list[str]:
    """Before Cassandra 5, the names had no underscores."""
    return [name, name.replace("_", "")]
