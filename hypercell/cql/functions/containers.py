"""Functions of collections and of vectors."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from operator import mul

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.functions.aggregates import aggregate
from hypercell.cql.functions.arithmetic import NUMBER_TYPES
from hypercell.cql.functions.signatures import Argument, Factory, Function, Request
from hypercell.cql.types import format_type
from hypercell.cql.values import from_python, join, split
from hypercell.model.data_types import FLOAT, INT, DataType, Kind, list_of, set_of, vector_of

_Floats = Sequence[float]


def _unary(request: Request, type: DataType, returns: DataType, compute: Callable[[bytes], bytes | None]) -> Function:
    return Function(
        name=request.name, parameters=(type,), returns=returns, call=lambda value: compute(value) if value else None
    )


def _collection(request: Request, *kinds: Kind) -> DataType:
    if (type := request.only_argument()).kind not in kinds:
        raise InvalidRequest(f"{request.name}() takes a {' or a '.join(kinds)}, not {format_type(type)}")
    return type


def _map_side(request: Request) -> Function:
    type, side = _collection(request, Kind.MAP), int(request.name == "map_values")
    returns = (list_of if side else set_of)(type.parts[side]).freeze()
    return _unary(request, type, returns, lambda value: join(returns, split(type, value)[side::2]))


def _count(request: Request) -> Function:
    return _unary(request, _collection(request, Kind.LIST, Kind.SET, Kind.MAP), INT, lambda value: value[:4])


def _aggregation(request: Request) -> Function:
    type, name = _collection(request, Kind.LIST, Kind.SET), request.name.removeprefix("collection_")
    if name in ("sum", "avg") and type.parts[0] not in NUMBER_TYPES:
        raise InvalidRequest(f"{request.name}() takes a collection of numbers, not {format_type(type)}")
    start = aggregate(name, type.parts[0]).start

    def compute(value: bytes) -> bytes | None:
        accumulator = start()
        for element in split(type, value):
            accumulator.add(element)
        return accumulator.result()

    return _unary(request, type, type.parts[0], compute)


def _dot(a: _Floats, b: _Floats) -> float:
    return float(sum(map(mul, a, b)))


def _cosine(a: _Floats, b: _Floats) -> float:
    if not (any(a) and any(b)):
        raise InvalidRequest("similarity_cosine() is not defined for a vector of zeros")
    return (1 + _dot(a, b) / math.sqrt(_dot(a, a) * _dot(b, b))) / 2


_MEASURES: dict[str, Callable[[_Floats, _Floats], float]] = {
    "similarity_cosine": _cosine,
    "similarity_dot_product": lambda a, b: (1 + _dot(a, b)) / 2,
    "similarity_euclidean": lambda a, b: 1 / (1 + math.dist(a, b) ** 2),
}


def _vector_type(argument: Argument) -> DataType | None:
    if (length := argument.list_length()) is not None:
        return vector_of(FLOAT, length)
    return argument.likely_type()


def _similarity(request: Request) -> Function:
    type = next(filter(None, map(_vector_type, request.arguments)), None)
    if not (type and type.dimension and type.parts == (FLOAT,)):
        raise InvalidRequest(f"{request.name}() takes two vectors of floats, and the type of one must be known")
    measure, unpack = _MEASURES[request.name], struct.Struct(f">{type.dimension}f").unpack

    def call(a: bytes | None, b: bytes | None) -> bytes | None:
        return from_python(FLOAT, measure(unpack(a), unpack(b))) if a and b else None

    return Function(name=request.name, parameters=(type, type), returns=FLOAT, call=call)


FACTORIES: dict[str, Factory] = {
    **dict.fromkeys(["map_keys", "map_values"], _map_side),
    "collection_count": _count,
    **dict.fromkeys(["collection_min", "collection_max", "collection_sum", "collection_avg"], _aggregation),
    **dict.fromkeys(_MEASURES, _similarity),
}
