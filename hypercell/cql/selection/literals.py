"""Collections, tuples and user types' values that are built from selectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import chain, cycle

from hypercell.cql.errors import InvalidRequest, shown
from hypercell.cql.selection.nodes import Computed, Constant, Node, Selected
from hypercell.cql.selection.selectables import Selectable, known
from hypercell.cql.syntax import ast
from hypercell.cql.terms import Fixed
from hypercell.cql.terms.literals import common_type
from hypercell.cql.terms.text import listed
from hypercell.cql.types import Fit, format_type
from hypercell.cql.values import join
from hypercell.model.data_types import DataType, Kind, tuple_of
from hypercell.typed.kernels import value_key
from hypercell.typed.kernels.value_type import compile_type


class ListSelectable(Selectable):
    """`[...]`, which may be a vector, or `{...}`, which may be an empty map."""

    def __init__(self, kind: Kind, items: Sequence[Selectable]) -> None:
        self._kind, self._items = kind, items

    def fit(self, receiver: DataType) -> Fit:
        if not self._has_shape_of(receiver):
            return Fit.NONE
        return min((item.fit(receiver.parts[0]) for item in self._items), default=Fit.WEAK)

    def select(self, expected: DataType | None) -> Selected:
        type = expected if expected and expected.kind is Kind.VECTOR else known(self.exact_type() or expected)
        if not self._has_shape_of(type):
            raise InvalidRequest(f"a {self._kind} literal is not a value of type {format_type(type)}")
        if type.kind is Kind.SET:
            _check_ordered(type)
        items = [_item(item, type.parts[0]) for item in self._items]
        name = listed("[]" if self._kind is Kind.LIST else "{}", (item.name for item in items))
        return _joined(name, type, [item.node for item in items])

    def exact_type(self) -> DataType | None:
        first = next(filter(None, (item.exact_type() for item in self._items)), None)
        return first and DataType(self._kind, (first,))

    def likely_type(self) -> DataType | None:
        common = common_type(self._items)
        return common and DataType(self._kind, (common,))

    def list_length(self) -> int | None:
        return len(self._items) if self._kind is Kind.LIST else None

    def _has_shape_of(self, type: DataType) -> bool:
        if self._kind is Kind.LIST and type.kind is Kind.VECTOR:
            return len(self._items) == type.dimension
        return type.kind is self._kind or (type.kind is Kind.MAP and self._kind is Kind.SET and not self._items)


class TupleSelectable(Selectable):
    """`(...)`. With one item it is mere parentheses, unless a tuple is expected."""

    def __init__(self, items: Sequence[Selectable]) -> None:
        self.items = items

    def fit(self, receiver: DataType) -> Fit:
        if len(self.items) == 1 and receiver.kind is not Kind.TUPLE:
            return self.items[0].fit(receiver)
        if receiver.kind not in (Kind.TUPLE, Kind.USER) or len(self.items) > len(receiver.parts):
            return Fit.NONE
        return min(Fit.WEAK, *(item.fit(type) for item, type in zip(self.items, receiver.parts, strict=False)))

    def select(self, expected: DataType | None) -> Selected:
        type = known(self.exact_type() or expected)
        if len(self.items) == 1 and type.kind is not Kind.TUPLE:
            inner = self.items[0].select(type)
            return Selected(f"({inner.name})", inner.type, inner.node)
        if not self.fit(type):
            raise InvalidRequest(f"a tuple of {len(self.items)} is not a value of type {format_type(type)}")
        items = list(map(_item, self.items, type.parts))
        return _joined(listed("()", (item.name for item in items)), type, [item.node for item in items])

    def exact_type(self) -> DataType | None:
        return self._tuple_of([item.exact_type() for item in self.items])

    def likely_type(self) -> DataType | None:
        return self._tuple_of([item.likely_type() for item in self.items])

    @staticmethod
    def _tuple_of(types: list[DataType | None]) -> DataType | None:
        return tuple_of(filter(None, types)) if len(types) > 1 and all(types) else None


class BracesSelectable(Selectable):
    """`{a: b}`. Only the expected type tells whether `a` is a field, or a column that gives a map's key."""

    def __init__(
        self, entries: Sequence[tuple[ast.Expression, Selectable]], selectable: Callable[[ast.Expression], Selectable]
    ) -> None:
        self._entries, self._selectable = entries, selectable

    def fit(self, receiver: DataType) -> Fit:
        if receiver.kind is Kind.USER:
            return min(Fit.WEAK, *(item.fit(receiver.parts[at]) for at, item in self._fields(receiver).items()))
        if receiver.kind is not Kind.MAP:
            return Fit.NONE
        return min(item.fit(type) for item, type in zip(self._map_items, cycle(receiver.parts)))

    def select(self, expected: DataType | None) -> Selected:
        type = known(expected)
        if type.kind is Kind.USER:
            fields = {at: _item(item, type.parts[at]) for at, item in self._fields(type).items()}
            name = listed("{}", (f"{type.field_names[at]}: {field.name}" for at, field in fields.items()))
            null = Constant(Fixed(None))
            return _joined(name, type, [fields[at].node if at in fields else null for at in range(len(type.parts))])
        if type.kind is not Kind.MAP:
            raise InvalidRequest(f"a map literal is not a value of type {format_type(type)}")
        _check_ordered(type)
        items = list(map(_item, self._map_items, cycle(type.parts)))
        name = listed("{}", (f"{key.name}: {item.name}" for key, item in zip(items[::2], items[1::2], strict=True)))
        return _joined(name, type, [item.node for item in items])

    @cached_property
    def _map_items(self) -> list[Selectable]:
        return list(chain.from_iterable((self._selectable(key), item) for key, item in self._entries))

    def _fields(self, type: DataType) -> dict[int, Selectable]:
        fields = {}
        for key, item in self._entries:
            if not isinstance(key, ast.ColumnRef) or key.name not in type.field_names:
                what = shown(key.name) if isinstance(key, ast.ColumnRef) else "a key of the literal"
                raise InvalidRequest(f"{what} is not a field of type {format_type(type)}")
            fields[type.field_names.index(key.name)] = item
        return fields


def _item(item: Selectable, type: DataType) -> Selected:
    """Cassandra does not check this, and then sends bytes that are no value of the column's type."""
    if not item.fit(type):
        raise InvalidRequest(f"an item of a selected literal is not of type {format_type(type)}")
    return item.select(type)


def _check_ordered(type: DataType) -> None:
    if type.parts[0].kind is Kind.DURATION:
        raise InvalidRequest(f"{format_type(type)} is not a type: durations have no order")


def _joined(name: str, type: DataType, nodes: list[Node]) -> Selected:
    return Selected(name, type, Computed(partial(_join, type), tuple(nodes)))


def _join(type: DataType, *items: bytes | None) -> bytes:
    """Unlike a stored one, a selected list or map can hold nulls."""
    if type.kind is Kind.VECTOR:
        return join(type, items)
    if type.kind in (Kind.SET, Kind.MAP):
        width, key_type, entries = len(type.parts), compile_type(type.parts[0]), {}
        for at in range(0, len(items), width):
            if (key := items[at]) is None:
                raise InvalidRequest(
                    f"a selected {type.kind} cannot have null as {'a key' if width > 1 else 'an element'}"
                )
            entries[value_key.encode(key_type, key)] = items[at : at + width]
        items = tuple(item for key in sorted(entries) for item in entries[key])
    return compile_type(type).join(items)
