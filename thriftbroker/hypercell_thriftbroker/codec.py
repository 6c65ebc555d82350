"""Decodes arguments and encodes results, as the IDL declares them.

Cells and plain arguments go through the kernels. thriftpy2 handles the other structs and results.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from thriftpy2.protocol import TCyBinaryProtocol
from thriftpy2.thrift import TPayload, TType
from thriftpy2.transport import TCyMemoryBuffer

from hypercell.model.cells import Cells
from hypercell_idl import thrift
from hypercell_thriftbroker.kernels.thrift_call import Call, check_struct
from hypercell_thriftbroker.kernels.thrift_decode import Form, SentCells
from hypercell_thriftbroker.kernels.thrift_encode import CellsReply, Encoding, cells_frame

MAX_STRUCT_VALUES = 2_000_000  # fields and elements in a scan spec or a schema; each becomes a Python object
ELEMENT_BYTES = 512
EMPTY_STRUCT = b"\0"

Handler = Callable[..., object]
Parameter = tuple[int, object, Callable[[memoryview], object] | None]

# By the type in the IDL: the form of a cells argument, and the bytes that stand for one that was left out.
_CELL_FORMS = {
    (TType.STRUCT, thrift.client.Cell): (Form.CELL, EMPTY_STRUCT),
    (TType.LIST, (TType.STRUCT, thrift.client.Cell)): (Form.CELL_LIST, bytes(5)),
    (TType.LIST, TType.STRING): (Form.ARRAY, bytes(5)),
    (TType.LIST, (TType.LIST, TType.STRING)): (Form.ARRAY_LIST, bytes(5)),
    (TType.BINARY, None): (Form.SERIALIZED, bytes(4)),
}
_ZEROS = {TType.BOOL: False, TType.I32: 0, TType.I64: 0, TType.STRING: b""}


class StructOfCells(NamedTuple):
    """A result that is a struct, one field of which holds cells."""

    field: int
    cells: CellsReply
    other_fields: bytes = b""  # encoded


class Method:
    """A method of the IDL, and the function that carries it out.

    The handler gets the Caller and then the arguments: strings as bytes, and cells as SentCells.
    If it has a keyword parameter `encoding`, that is how this method returns cells.
    If it has one named `claim`, that is the memory claim for the cells that it reads.
    If it has one named `request`, that is the memory claim for the cells that it was sent.
    It returns its result, a future of it, or a coroutine; only the last costs a task.
    Cells in a result are Cells, a CellsReply or a StructOfCells.
    """

    def __init__(self, name: str, handler: Handler) -> None:
        arguments = getattr(thrift.hql.HqlService, f"{name}_args")
        defaults = dict(arguments.default_spec)
        fields = [arguments.thrift_spec[number] for number in range(1, len(defaults) + 1)]
        self.parameter_names: list[str] = [field[1] for field in fields]
        self.parameters = tuple(_parameter(*_type_of(field), defaults[field[1]]) for field in fields)
        self.result_type = getattr(thrift.hql.HqlService, f"{name}_result")
        self.encoding = _encoding_of(name)
        self.wants_claim = "claim" in inspect.signature(handler).parameters
        self.wants_request = "request" in inspect.signature(handler).parameters
        self.takes_struct = any(isinstance(default, TPayload) for _, default, _ in self.parameters)
        wants_encoding = "encoding" in inspect.signature(handler).parameters
        self.handler: Handler = partial(handler, encoding=self.encoding) if wants_encoding else handler

    def handled_by(self, handler: Handler) -> Method:
        other = copy.copy(self)
        other.handler = handler
        return other

    def reply(self, call: Call, result: object) -> tuple[bytes, ...]:
        """Return the pieces of the frame that answers a call that succeeded."""
        if result is None:
            return (call.reply(EMPTY_STRUCT),)
        if type(result) is Cells:
            return cells_frame(call, self.encoding, result.packed, result.families)
        if type(result) is CellsReply:
            return result.frame(call)
        if type(result) is StructOfCells:
            return result.cells.frame(call, result.field, result.other_fields)
        return (call.reply(encode_struct(self.result_type(success=result))),)


def decoded_bytes(arguments: list[Any]) -> int:
    """Estimate the memory of decoded lists and maps, whose elements may have been sent as a single byte each."""
    fields = (field for each in arguments if isinstance(each, TPayload) for field in vars(each).values())
    return ELEMENT_BYTES * sum(len(field) for field in fields if isinstance(field, list | dict))


def encode_struct(struct: object) -> bytes:
    buffer = TCyMemoryBuffer()
    TCyBinaryProtocol(buffer).write_struct(struct)
    return bytes(buffer.getvalue())


def _decode_struct(kind: Any, shape: dict[int, Any], encoded: memoryview) -> object:
    check_struct(encoded, shape, MAX_STRUCT_VALUES)
    struct = kind()
    TCyBinaryProtocol(TCyMemoryBuffer(bytes(encoded)), decode_response=False).read_struct(struct)
    return struct


def _encoding_of(name: str) -> Encoding:
    if name.endswith("_serialized"):
        return Encoding.SERIALIZED
    return Encoding.ARRAYS if name.endswith(("_as_arrays", "2")) else Encoding.STRUCTS


def _parameter(kind: int, detail: Any, default: object) -> Parameter:
    wire_type, shape = _shape(kind, detail)
    if (kind, detail) in _CELL_FORMS:
        form, nothing = _CELL_FORMS[kind, detail]
        return wire_type, SentCells(form, nothing), partial(SentCells, form)
    if kind == TType.STRUCT:
        return wire_type, detail(), partial(_decode_struct, detail, shape)
    return wire_type, _ZEROS[kind] if default is None else default, None


def _type_of(field: tuple[Any, ...]) -> tuple[int, Any]:
    """thriftpy2 describes a field as (type, name, required), with a detail before the last unless it is plain."""
    return field[0], field[2] if len(field) == 4 else None


def _shape(kind: int, detail: Any = None) -> tuple[int, Any]:
    """Turn thriftpy2's description of a type into the one that `check_struct` takes."""
    if kind == TType.STRUCT:
        return kind, {number: _shape(*_type_of(field)) for number, field in detail.thrift_spec.items()}
    if kind in (TType.LIST, TType.MAP):
        members = detail if kind == TType.MAP else (detail,)
        return kind, tuple(_shape(*member) if isinstance(member, tuple) else _shape(member) for member in members)
    return TType.STRING if kind == TType.BINARY else kind, None
