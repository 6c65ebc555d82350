"""Terms whose receiver is not yet known: each says how well it would fit a type, and can then be prepared for one."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hypercell.cql import functions
from hypercell.cql.errors import InvalidRequest
from hypercell.cql.syntax import ast
from hypercell.cql.terms.markers import Receiver
from hypercell.cql.terms.prepared import Called, Fixed, Term
from hypercell.cql.types import Fit, fit_of, format_type
from hypercell.model.data_types import DataType, Kind


class Operand:
    """A `functions.Argument`."""

    __slots__ = ()

    def fit(self, receiver: DataType) -> Fit:
        raise NotImplementedError

    def likely_type(self) -> DataType | None:
        return None

    def list_length(self) -> int | None:
        return None

    def prepare(self, receiver: Receiver) -> Term:
        raise NotImplementedError


class Known(Operand):
    """A term that already has its type."""

    def __init__(self, type: DataType, term: Term) -> None:
        self._type, self._term = type, term

    def fit(self, receiver: DataType) -> Fit:
        return fit_of(self._type, receiver)

    def likely_type(self) -> DataType:
        return self._type

    def prepare(self, receiver: Receiver) -> Term:
        if not self.fit(receiver.type):
            raise receiver.refuse(f"a value of type {format_type(self._type)}")
        return self._term


class NullOperand(Operand):
    def fit(self, receiver: DataType) -> Fit:
        return Fit.NONE if receiver.kind is Kind.COUNTER else Fit.WEAK

    def prepare(self, receiver: Receiver) -> Term:
        if not self.fit(receiver.type):
            raise receiver.refuse("null")
        return Fixed(None)


class MarkerOperand(Operand):
    def __init__(self, declare: Callable[[Receiver], Term]) -> None:
        self._declare = declare

    def fit(self, receiver: DataType) -> Fit:
        return Fit.WEAK

    def prepare(self, receiver: Receiver) -> Term:
        return self._declare(receiver)


class Hinted(Operand):
    """`(type) operand`. The hint chooses among overloads, and the operand is then read as what its receiver wants."""

    def __init__(self, type: DataType, operand: Operand) -> None:
        self._type, self._operand = type, operand

    def fit(self, receiver: DataType) -> Fit:
        return fit_of(self._type, receiver) if self._type.frozen == receiver.frozen or not receiver.parts else Fit.NONE

    def likely_type(self) -> DataType:
        return self._type

    def prepare(self, receiver: Receiver) -> Term:
        if not self._operand.fit(self._type):
            raise InvalidRequest(f"the value after ({format_type(self._type)}) is not of that type")
        if not self.fit(receiver.type):
            raise receiver.refuse(f"a value of type {format_type(self._type)}")
        return self._operand.prepare(receiver)


class CallOperand(Operand):
    """A call, a cast or an operation."""

    def __init__(self, name: ast.Name, arguments: Sequence[Operand], context: functions.Context) -> None:
        self._name, self._arguments, self._context = name, arguments, context
        # Every overload of an enclosing call asks again, so without this the time would grow exponentially with depth.
        self._resolved: dict[DataType | None, functions.Function | functions.Aggregate | str] = {}

    def resolve(self, receiver: DataType | None) -> functions.Function | functions.Aggregate:
        if isinstance(found := self._try(receiver), str):
            raise InvalidRequest(found)
        return found

    def fit(self, receiver: DataType) -> Fit:
        found = self._try(receiver)
        if isinstance(found, str) or functions.is_generic(self._name):
            return Fit.WEAK  # `prepare` will find out, and can give the cause
        return fit_of(found.returns, receiver)

    def likely_type(self) -> DataType | None:
        return None if isinstance(found := self._try(None), str) else found.returns

    def prepare(self, receiver: Receiver) -> Term:
        function = self.resolve(receiver.type)
        if isinstance(function, functions.Aggregate):
            raise InvalidRequest(f"{function.name}() is an aggregate, and can only be selected")
        if not fit_of(function.returns, receiver.type):
            raise receiver.refuse(f"the {format_type(function.returns)} that {function} gives")
        arguments = (
            argument.prepare(Receiver(f"arg{index}(system.{function.name.lower()})", type))
            for index, (argument, type) in enumerate(zip(self._arguments, function.parameters, strict=True))
        )
        return Called(function, tuple(arguments), receiver.type)

    def _try(self, receiver: DataType | None) -> functions.Function | functions.Aggregate | str:
        """Return the overload, or the reason why there is none."""
        if receiver not in self._resolved:
            has_marker = any(isinstance(argument, MarkerOperand) for argument in self._arguments)
            try:
                found = functions.resolve(self._name, self._arguments, receiver, self._context, has_marker)
                self._resolved[receiver] = found
            except InvalidRequest as error:
                self._resolved[receiver] = error.cause
        return self._resolved[receiver]
