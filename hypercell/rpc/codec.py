"""The bytes of an internal call. Each frame holds one MessagePack array:

    request   [call id, [call name, field, ...]]
    reply     [call id, 0, result]  or  [call id, error code, cause]

Replies may come in any order.
"""

from __future__ import annotations

import functools
import logging
import operator
from collections.abc import Iterable
from typing import Any, get_args

from msgspec import Raw, msgpack
from msgspec.structs import astuple, replace

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import KIB, MIB
from hypercell.rpc.frame_reader import LENGTH
from hypercell.rpc.outbox import Piece
from hypercell_idl.call import Call

MAX_MESSAGE_BYTES = 1024 * MIB
UNCOPIED_BYTES = 128 * KIB
BIN_32 = b"\xc6"  # in MessagePack: a u32 length follows, then that many bytes

logger = logging.getLogger(__name__)
_encode_into = msgpack.Encoder().encode_into
decode_reply = msgpack.Decoder(tuple[int, int, Raw]).decode


def frame(message: object) -> bytearray:
    data = bytearray(4)
    _encode_into(message, data, 4)
    LENGTH.pack_into(data, 0, len(data) - 4)
    return data


def pieces(*message: Any) -> tuple[Piece, ...]:
    """Encode a frame as buffers for one vectored write. If the last item's `bulk` field is large, it is not copied.

    That item must be an `array_like` struct, and the field must not change until it is sent.
    """
    name = getattr(message[-1], "bulk", None)
    if name is None or len(bulk := getattr(message[-1], name)) < UNCOPIED_BYTES:
        return (frame(message),)
    *front, struct = message
    later_fields = astuple(struct)[struct.__struct_fields__.index(name) + 1 :]
    tail = b"".join(map(msgpack.encode, later_fields))
    head = frame((*front, replace(struct, **{name: Raw(BIN_32 + LENGTH.pack(len(bulk)))})))
    LENGTH.pack_into(head, 0, len(head) - 4 + len(bulk))
    return (head[: -len(tail)], bulk, tail) if tail else (head, bulk)  # asyncio would spin on an empty piece


def error_frame(call_id: int, error: BaseException) -> bytearray:
    """Return the reply to a failed call. A failure that is our own bug is also logged."""
    if isinstance(error, HypercellError):
        return frame((call_id, error.code.value, error.cause.encode(errors="backslashreplace").decode()))
    logger.error("a call failed unexpectedly", exc_info=error)
    return frame((call_id, Code.FAILED_EXPECTATION.value, f"internal error: {error!a}"))


def request_decoder(calls: Iterable[type[Call[Any]]]) -> msgpack.Decoder[tuple[int, Call[Any]]]:
    any_call: Any = functools.reduce(operator.or_, calls)
    return msgpack.Decoder(tuple[int, any_call])


@functools.cache
def result_decoder(call: Any) -> msgpack.Decoder[Any]:
    (result,) = get_args(call.__orig_bases__[0])
    return msgpack.Decoder(result)
