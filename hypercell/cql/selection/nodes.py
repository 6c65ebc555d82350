"""What a selector comes to once it has been checked."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from msgspec import Struct

from hypercell.cql.functions import Aggregate
from hypercell.cql.terms import Term
from hypercell.model.data_types import DataType
from hypercell.model.typed_schema import Column
from hypercell.typed.requests import Aspect


class Key(Struct, frozen=True):
    """`[key]`"""

    key: Term


class Keys(Struct, frozen=True):
    """`[low..high]`"""

    low: Term | None
    high: Term | None


Part = Key | Keys | int  # a field goes by its index


class Stored(Struct, frozen=True):
    """A value that the source of rows gives."""

    column: Column | None  # None for the token
    part: Part | None = None
    aspect: Aspect = Aspect.VALUE


class Constant(Struct, frozen=True):
    term: Term


class Computed(Struct, frozen=True):
    """If it has a part, the function first takes that, bound."""

    function: Callable[..., bytes | None]
    arguments: tuple[Node, ...]
    part: Part | None = None
    pure: bool = True
    monotonic: bool = False


class Aggregated(Struct, frozen=True):
    aggregate: Aggregate
    argument: Node | None  # None for count(*)
    argument_type: DataType | None


Node = Stored | Constant | Computed | Aggregated


class Selected(Struct, frozen=True):
    name: str
    type: DataType
    node: Node


def walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Computed):
        for argument in node.arguments:
            yield from walk(argument)
    elif isinstance(node, Aggregated) and node.argument:
        yield from walk(node.argument)


def has_aggregate(node: Node) -> bool:
    return any(isinstance(inner, Aggregated) for inner in walk(node))
