"""Which types each kind of constant can have."""

from __future__ import annotations

import math
from decimal import Decimal
from functools import cached_property

from hypercell.cql.errors import CqlSyntaxError, InvalidRequest, shown
from hypercell.cql.syntax.ast import Constant, ConstantKind
from hypercell.cql.terms.markers import Receiver
from hypercell.cql.terms.operands import Operand
from hypercell.cql.terms.prepared import Fixed
from hypercell.cql.types import Fit
from hypercell.cql.values import from_text, numbers, validate
from hypercell.cql.values.float_text import double_text
from hypercell.cql.values.serialized import BadValue
from hypercell.cql.values.text import parse_hex
from hypercell.model import data_types as types
from hypercell.model.data_types import DataType, Kind

_TEMPORAL = {Kind.DATE, Kind.TIME, Kind.TIMESTAMP}
_FRACTIONAL = {Kind.DECIMAL, Kind.DOUBLE, Kind.FLOAT}
_RECEIVERS = {
    ConstantKind.STRING: {Kind.ASCII, Kind.TEXT, Kind.INET, *_TEMPORAL},
    ConstantKind.INTEGER: {*numbers.INTEGER_BYTES, Kind.VARINT, Kind.DURATION, *_FRACTIONAL, *_TEMPORAL},
    ConstantKind.FLOAT: _FRACTIONAL,
    ConstantKind.BOOLEAN: {Kind.BOOLEAN},
    ConstantKind.DURATION: {Kind.DURATION},
    ConstantKind.UUID: {Kind.UUID, Kind.TIMEUUID},
    ConstantKind.HEX: {Kind.BLOB, Kind.TINYINT},
}
_RECEIVERS = {kind: receivers | {Kind.TUPLE} for kind, receivers in _RECEIVERS.items()}  # see `from_text`


def prepare_constant(constant: Constant, receiver: Receiver) -> Fixed:
    type, text = receiver.type, constant.text
    if type.kind not in _RECEIVERS[constant.kind]:
        raise receiver.refuse(f"{shown(text)}, which is {constant.kind},")
    if (
        constant.kind is ConstantKind.FLOAT
        and type != types.DECIMAL
        and "Infinity" not in text
        and math.isinf(float(text))
    ):
        raise CqlSyntaxError(f"{shown(text)} is too large for a double")
    try:
        return Fixed(
            validate(type, parse_hex(text[2:])) if constant.kind is ConstantKind.HEX else from_text(type, text)
        )
    except BadValue as error:
        raise InvalidRequest(f"for {shown(receiver.name)}: {error}") from None


class ConstantOperand(Operand):
    def __init__(self, constant: Constant) -> None:
        self._constant = constant

    def fit(self, receiver: DataType) -> Fit:
        if receiver.kind not in _RECEIVERS[self._constant.kind]:
            return Fit.NONE
        return Fit.EXACT if receiver == self._preferred else Fit.WEAK

    def likely_type(self) -> DataType:
        return self._preferred

    def prepare(self, receiver: Receiver) -> Fixed:
        return prepare_constant(self._constant, receiver)

    @cached_property
    def _preferred(self) -> DataType:
        text = self._constant.text
        match self._constant.kind:
            case ConstantKind.STRING:
                return types.ASCII if text.isascii() else types.TEXT
            case ConstantKind.INTEGER:
                number = Decimal(text)
                return (
                    types.INT
                    if -(2**31) <= number < 2**31
                    else types.BIGINT
                    if -(2**63) <= number < 2**63
                    else types.VARINT
                )
            case ConstantKind.FLOAT:
                exact = text[-1].isalpha() or numbers.parse_decimal(text) == Decimal(double_text(float(text)))
                return types.DOUBLE if exact else types.DECIMAL
            case ConstantKind.UUID:
                return types.TIMEUUID if text[14] == "1" else types.UUID
            case ConstantKind.BOOLEAN:
                return types.BOOLEAN
            case ConstantKind.DURATION:
                return types.DURATION
            case ConstantKind.HEX:
                return types.BLOB
