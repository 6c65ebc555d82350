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

from msgspec import DecodeError, Raw, msgpack

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MIB
from hypercell.rpc.kernels.message import frame
from hypercell_idl.call import Call

MAX_MESSAGE_BYTES = 1024 * MIB
UNDECODABLE = DecodeError, UnicodeDecodeError, RecursionError  # what bad bytes raise

logger = logging.getLogger(__name__)
decode_reply = msgpack.Decoder(tuple[int, int, Raw]).decode


def error_frame(call_id: int, error: BaseException) -> bytearray:
    """Return the reply to a failed call."""
    return frame((call_id, *code_and_cause(error)))


def code_and_cause(error: BaseException) -> tuple[int, str]:
    """Return what a caller is told of a failure. One that is our own bug is also logged."""
    if isinstance(error, HypercellError):
        return error.code.value, error.cause.encode(errors="backslashreplace").decode()
    logger.error("a call failed unexpectedly", exc_info=error)
    return Code.FAILED_EXPECTATION.value, f"internal error: {error!a}"


def request_decoder(calls: Iterable[type[Call[Any]]]) -> msgpack.Decoder[tuple[int, Call[Any]]]:
    any_call: Any = functools.reduce(operator.or_, calls)
    return msgpack.Decoder(tuple[int, any_call])


@functools.cache
def result_decoder(call: Any) -> msgpack.Decoder[Any]:
    (result,) = get_args(call.__orig_bases__[0])
    return msgpack.Decoder(result)
