"""Which types can stand in for which."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum

from hypercell.model.data_types import DataType, Kind


class Fit(IntEnum):
    """How well a value suits its receiver. Among overloads, an exact fit wins."""

    NONE = 0
    WEAK = 1
    EXACT = 2


_WITH_FIELDS = (Kind.TUPLE, Kind.USER)
_ORDERS_LIKE = {Kind.BLOB: {Kind.ASCII, Kind.TEXT}, Kind.TEXT: {Kind.ASCII}}
_READS = {
    Kind.BIGINT: {Kind.TIMESTAMP},
    Kind.BLOB: set(Kind),
    Kind.DATE: {Kind.INT},
    Kind.TEXT: {Kind.ASCII},
    Kind.TIME: {Kind.BIGINT},
    Kind.TIMESTAMP: {Kind.BIGINT},
    Kind.UUID: {Kind.TIMEUUID},
    Kind.VARINT: {Kind.INT, Kind.BIGINT, Kind.TIMESTAMP},
}


def fit_of(source: DataType, receiver: DataType) -> Fit:
    """For a value of a known type. Whether it is frozen does not matter, since its bytes are the same."""
    if source.frozen or receiver.frozen:
        source, receiver = source.freeze(), receiver.freeze()
    return Fit.EXACT if source == receiver else Fit.WEAK if can_read(receiver, source) else Fit.NONE


def can_read(new: DataType, old: DataType) -> bool:
    """Whether the bytes of every value of the old type are a value of the new."""
    if not new.parts:
        return new == old or old.kind in _READS.get(new.kind, ())
    if new.kind in _WITH_FIELDS:
        return _extends(new, old, can_read)
    if not (new.frozen and old.frozen and new.kind is old.kind) or new.kind is Kind.SET:
        return _orders_alike(new, old)
    return can_read(new.parts[-1], old.parts[-1]) and all(map(_orders_alike, new.parts[:-1], old.parts[:-1]))


def can_replace(new: DataType, old: DataType) -> bool:
    """Whether a dropped column may be added again with the new type."""
    if not can_read(new, old):
        return False
    if new.is_collection:
        return new.kind is Kind.SET or can_replace(new.parts[-1], old.parts[-1])
    return new.fixed_size == old.fixed_size and new.is_multi_cell == old.is_multi_cell


def _orders_alike(new: DataType, old: DataType) -> bool:
    """Whether the new type can read the old one's values, and keeps their order."""
    if new.kind in _WITH_FIELDS:
        return _extends(new, old, _orders_alike)
    if not new.is_collection:
        return new == old or old.kind in _ORDERS_LIKE.get(new.kind, ())
    if new.kind is not old.kind or new.frozen != old.frozen:
        return False
    if new.frozen or new.kind is Kind.SET:
        return all(map(_orders_alike, new.parts, old.parts))
    return can_replace(new.parts[-1], old.parts[-1]) and all(map(_orders_alike, new.parts[:-1], old.parts[:-1]))


def _extends(new: DataType, old: DataType, compatible: Callable[[DataType, DataType], bool]) -> bool:
    return old.kind in _WITH_FIELDS and len(new.parts) >= len(old.parts) and all(map(compatible, new.parts, old.parts))
