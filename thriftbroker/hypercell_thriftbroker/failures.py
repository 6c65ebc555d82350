"""The one place where an error becomes a reply."""

from __future__ import annotations

import asyncio
import logging
from typing import Any

from thriftpy2.thrift import TApplicationException

from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.redaction import may_hold_password
from hypercell_idl import thrift
from hypercell_thriftbroker.caller import BareError
from hypercell_thriftbroker.codec import Method, encode_struct
from hypercell_thriftbroker.kernels.thrift_call import Call

MAX_ECHO_BYTES = 200  # of each argument that a message repeats
MAX_CAUSE_CHARACTERS = 8000

_LABELS = {"ns": "namespace", "table_name": "table", "name": "table", "command": "hql"}

logger = logging.getLogger(__name__)


def failure_frame(method: Method, call: Call, arguments: list[Any], failure: BaseException) -> bytes:
    """Return a ClientException whose message is `<text> - <arguments>: <cause>`."""
    error = explain(call.name.decode(), failure)
    message = error_message(error, "" if isinstance(error, BareError) else _context(method, arguments))
    if 1 not in method.result_type.thrift_spec:  # it declares no exception
        return _application_frame(call, TApplicationException.INTERNAL_ERROR, message)
    return call.reply(encode_struct(method.result_type(e=thrift.client.ClientException(error.code.value, message))))


def error_message(error: HypercellError, context: str = "") -> str:
    message = f"{error.code.text} - {context}{': ' if context else ''}{error.cause[:MAX_CAUSE_CHARACTERS]}"
    return message.encode(errors="backslashreplace").decode()


def unknown_method_frame(call: Call) -> bytes:
    message = f"Invalid method name: {quote(call.name)}"
    return _application_frame(call, TApplicationException.UNKNOWN_METHOD, message)


def _application_frame(call: Call, kind: int, message: str) -> bytes:
    return call.reply(encode_struct(TApplicationException(kind, message)), exception=True)


def explain(work: str, failure: BaseException) -> HypercellError:
    """A failure that is our own bug is also logged."""
    if isinstance(failure, HypercellError):
        # The traceback forms a reference cycle, which would keep a call's buffers alive until the next collection.
        return failure.with_traceback(None)
    if isinstance(failure, asyncio.CancelledError):
        return HypercellError(Code.CANCELLED, "the call was cut short, and may or may not have taken effect")
    logger.error("%s failed unexpectedly", work, exc_info=failure)
    return HypercellError(Code.FAILED_EXPECTATION, f"internal error: {failure!a}")


def _context(method: Method, arguments: list[Any]) -> str:
    named = zip(method.parameter_names, arguments, strict=False)  # there are none if decoding them failed
    plain = ((name, value) for name, value in named if isinstance(value, int | bytes) and not _is_secret(name, value))
    return " ".join(f"{_LABELS.get(name, name)}={_echo(value)}" for name, value in plain)


def _is_secret(name: str, value: int | bytes) -> bool:
    return name == "password" or (name == "command" and may_hold_password(_echo(value)))


def _echo(value: int | bytes) -> str:
    if isinstance(value, int):
        return str(int(value))
    return value[:MAX_ECHO_BYTES].decode(errors="backslashreplace") + ("..." if len(value) > MAX_ECHO_BYTES else "")
