"""Calls that need no cluster."""

from __future__ import annotations

import signal
import uuid
from typing import Any

from hypercell.model.errors import Code
from hypercell_idl.thrift import client as idl
from hypercell_thriftbroker.caller import Caller


def generate_guid(caller: Caller) -> str:
    return str(uuid.uuid4())


def error_text(caller: Caller, number: int) -> str:
    try:
        return Code(number).text
    except ValueError:
        return "ERROR NOT REGISTERED"


def status(caller: Caller) -> Any:
    """This says only that the broker answers. HQL's STATUS looks at the cluster."""
    return idl.Status(idl.StatusCode.OK, "")


async def shutdown(caller: Caller) -> None:
    """Stop this broker, with no reply. As a coroutine, it finishes only after its connection has closed."""
    for transport in caller.pool.connections:
        transport.abort()
    signal.raise_signal(signal.SIGTERM)
