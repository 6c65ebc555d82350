"""Serialized values, through the kernels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import cycle
from typing import Final

from hypercell.cql.errors import CqlError, InvalidRequest
from hypercell.model.data_types import DataType
from hypercell.model.errors import HypercellError
from hypercell.typed.kernels import value_check
from hypercell.typed.kernels.value_type import compile_type


class Unset(Enum):
    UNSET = "unset"


UNSET: Final = Unset.UNSET
Value = bytes | None | Unset


class BadValue(InvalidRequest):
    """Bytes or text that are no value of their type."""


def validate(type: DataType, value: bytes) -> bytes:
    """Return the value, with every set and map in it sorted and without repeats."""
    try:
        return value_check.validate(compile_type(type), value)
    except HypercellError as error:
        raise BadValue(error.cause) from None


def split(type: DataType, value: bytes) -> list[bytes | None]:
    """The fields at the end of a tuple or a user type may be missing."""
    try:
        return compile_type(type).split(value)
    except HypercellError as error:
        raise BadValue(error.cause) from None


def join(type: DataType, parts: Iterable[bytes | None]) -> bytes:
    """Put a value together, and validate it."""
    compiled = compile_type(type)
    try:
        return value_check.validate(compiled, compiled.join(parts))
    except CqlError:  # from making a part
        raise
    except HypercellError as error:
        raise BadValue(error.cause) from None


def typed_parts(type: DataType, value: bytes) -> Iterator[tuple[DataType, bytes | None]]:
    return zip(cycle(type.parts), split(type, value))
