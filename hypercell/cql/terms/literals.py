"""Literals of collections, vectors, tuples and user types."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import cycle

from hypercell.cql.errors import shown
from hypercell.cql.functions import Argument
from hypercell.cql.terms.markers import Receiver
from hypercell.cql.terms.operands import NullOperand, Operand
from hypercell.cql.terms.prepared import Term, joined
from hypercell.cql.types import Fit, fit_of
from hypercell.model.data_types import DataType, Kind, tuple_of


class CollectionOperand(Operand):
    """`[...]`, or `{...}` with or without colons. A map's keys and values alternate."""

    def __init__(self, kind: Kind, items: Sequence[Operand]) -> None:
        self._kind, self._items = kind, items

    def fit(self, receiver: DataType) -> Fit:
        if not self._has_shape_of(receiver):
            return Fit.NONE
        return min((item.fit(type) for item, type in zip(self._items, cycle(receiver.parts))), default=Fit.WEAK)

    def likely_type(self) -> DataType | None:
        sides = [self._items[::2], self._items[1::2]] if self._kind is Kind.MAP else [self._items]
        parts = [type.freeze() for side in sides if (type := common_type(side))]
        return DataType(self._kind, tuple(parts), frozen=True) if len(parts) == len(sides) else None

    def list_length(self) -> int | None:
        return len(self._items) if self._kind is Kind.LIST else None

    def prepare(self, receiver: Receiver) -> Term:
        if not self._has_shape_of(receiver.type):
            sized = self._kind is Kind.LIST and receiver.type.kind is Kind.VECTOR
            raise receiver.refuse(f"{len(self._items)} elements" if sized else f"a {self._kind} literal")
        labels = ("key", "value") if receiver.type.kind is Kind.MAP else ("value",)
        parts = [
            Receiver(f"{label}({receiver.name})", type) for label, type in zip(labels, receiver.type.parts, strict=True)
        ]
        return joined(receiver.type, (item.prepare(part) for item, part in zip(self._items, cycle(parts))))

    def _has_shape_of(self, type: DataType) -> bool:
        if self._kind is Kind.LIST and type.kind is Kind.VECTOR:
            return len(self._items) == type.dimension
        return type.kind is self._kind or (type.kind is Kind.MAP and self._kind is Kind.SET and not self._items)


class TupleOperand(Operand):
    """`(...)`: a tuple, a user type's fields in order, or a single term in parentheses."""

    def __init__(self, items: Sequence[Operand]) -> None:
        self._items = items

    def fit(self, receiver: DataType) -> Fit:
        if receiver.kind not in (Kind.TUPLE, Kind.USER):
            return self._items[0].fit(receiver) if len(self._items) == 1 else Fit.NONE
        if len(self._items) > len(receiver.parts):
            return Fit.NONE
        return min(Fit.WEAK, *(item.fit(type) for item, type in zip(self._items, receiver.parts, strict=False)))

    def likely_type(self) -> DataType | None:
        known = [type for item in self._items if (type := item.likely_type())]
        return None if len(known) < len(self._items) else known[0] if len(known) == 1 else tuple_of(known)

    def prepare(self, receiver: Receiver) -> Term:
        has_fields = receiver.type.kind in (Kind.TUPLE, Kind.USER)
        if len(self._items) == 1 and not has_fields:
            return self._items[0].prepare(receiver)
        if not has_fields or len(self._items) > len(receiver.type.parts):
            raise receiver.refuse(f"a tuple of {len(self._items)}")
        fields = enumerate(zip(self._items, receiver.type.parts, strict=False))
        parts = [item.prepare(Receiver(f"{receiver.name}[{index}]", type)) for index, (item, type) in fields]
        return joined(receiver.type, parts)


class FieldsOperand(Operand):
    """`{field: ...}`. A field that is left out is null."""

    def __init__(self, fields: dict[str, Operand]) -> None:
        self._fields = fields

    def fit(self, receiver: DataType) -> Fit:
        if receiver.kind is not Kind.USER:
            return Fit.NONE
        return min(Fit.WEAK, *(item.fit(type) for _, type, item in self._by_field(receiver)))

    def prepare(self, receiver: Receiver) -> Term:
        if receiver.type.kind is not Kind.USER:
            raise receiver.refuse("a user type's literal")
        if unknown := self._fields.keys() - receiver.type.field_names:
            raise receiver.refuse(f"a field {shown(min(unknown))}")
        fields = self._by_field(receiver.type)
        return joined(
            receiver.type, [item.prepare(Receiver(f"{receiver.name}.{name}", type)) for name, type, item in fields]
        )

    def _by_field(self, type: DataType) -> list[tuple[str, DataType, Operand]]:
        null = NullOperand()
        return [
            (name, part, self._fields.get(name, null)) for name, part in zip(type.field_names, type.parts, strict=True)
        ]


def common_type(items: Iterable[Argument]) -> DataType | None:
    """Return the one among the items' types that can take all the others."""
    known = list(dict.fromkeys(type for item in items if (type := item.likely_type())))
    widest = known[0] if known else None
    for type in known:
        if widest and fit_of(widest, type):
            widest = type
    return widest if widest and all(fit_of(type, widest) for type in known) else None
