"""One connection to the broker, served by one thread: read a call, carry it out, reply."""

from __future__ import annotations

import socket
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import DecodeError

from dfsbroker.backend import Backend, NewFile
from hypercell.errors import Code, HypercellError
from hypercell.limits import KIB, MIB
from hypercell.rpc.codec import MAX_MESSAGE_BYTES, error_frame, frame, request_decoder
from hypercell.rpc.frames import LENGTH
from idl import dfsbroker as idl
from idl.call import Call

FIRST_BUFFER_BYTES = 64 * KIB
MAX_KEPT_BUFFER_BYTES = 32 * MIB  # a larger one is given back after its frame


class Session:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._new_file: NewFile | None = None
        self._handlers: dict[type[Call[Any]], Callable[[Any], object]] = {
            idl.Describe: lambda call: idl.StorageInfo(backend.is_remote),
            idl.CreateFile: self._create,
            idl.AppendFile: lambda call: self._unfinished().append(call.data),
            idl.FinishFile: lambda call: self._unfinished().finish(),
            idl.PutFile: lambda call: backend.put(call.path, call.data),
            idl.OpenFile: lambda call: backend.open(call.path),
            idl.ReadFile: lambda call: backend.read(call.path, call.offset, _bounded(call.size)),
            idl.ListFiles: lambda call: backend.list_files(call.folder),
            idl.DeleteFiles: lambda call: backend.delete(call.paths),
            idl.AppendLog: lambda call: backend.append_log(call.log, call.segment, call.offset, call.data, call.sync),
            idl.FenceLog: lambda call: backend.fence_log(call.log),
            idl.ReadLog: lambda call: backend.read_log(call.log, call.segment, call.offset, _bounded(call.size)),
            idl.TrimLog: lambda call: backend.trim_log(call.log, call.before),
            idl.ListLogs: lambda call: backend.list_logs(),
        }

    def serve(self, connection: socket.socket) -> None:
        """Return when the peer leaves, or sends something that is not a call."""
        decode = request_decoder(self._handlers).decode
        try:
            for body in _frames(connection):
                connection.sendall(self._reply(*decode(body)))
                del body  # it pins a buffer that may be huge
        except (OSError, DecodeError, UnicodeDecodeError, RecursionError):
            pass
        finally:
            if self._new_file:
                self._new_file.close()

    def _reply(self, call_id: int, call: Call[Any]) -> bytearray:
        try:
            return frame((call_id, 0, self._handlers[type(call)](call)))
        except Exception as error:
            return error_frame(call_id, error)

    def _create(self, call: idl.CreateFile) -> None:
        earlier, self._new_file = self._new_file, None
        if earlier:
            earlier.close()
        self._new_file = self._backend.create(call.path)

    def _unfinished(self) -> NewFile:
        if self._new_file is None:
            raise HypercellError(Code.STORAGE_FAILED, "the file was given up when its connection to the broker broke")
        return self._new_file


def _bounded(size: int) -> int:
    if size > idl.MAX_READ_BYTES:
        raise HypercellError(Code.LIMIT_EXCEEDED, f"a read of {size} bytes; the limit is {idl.MAX_READ_BYTES}")
    return size


def _frames(connection: socket.socket) -> Iterator[memoryview]:
    """Yield each frame's body, as a view of a buffer that the next one reuses.

    The buffer grows only when it is full, so a peer must send the bytes that it wants room for.
    """
    buffer, filled = memoryview(bytearray(FIRST_BUFFER_BYTES)), 0
    while True:
        end = LENGTH.size + (LENGTH.unpack_from(buffer)[0] if filled >= LENGTH.size else 0)
        if end > LENGTH.size + MAX_MESSAGE_BYTES:
            return
        if filled >= end:
            yield buffer[LENGTH.size : end]
            filled -= end
            if len(buffer) > MAX_KEPT_BUFFER_BYTES and not filled:
                buffer = memoryview(bytearray(FIRST_BUFFER_BYTES))
            elif filled:
                buffer[:filled] = buffer[end : end + filled]
            continue
        if filled == len(buffer):
            grown = memoryview(bytearray(min(4 * filled, end + FIRST_BUFFER_BYTES)))
            grown[:filled] = buffer
            buffer = grown
        # Reading little past the frame keeps the move above short.
        if not (received := connection.recv_into(buffer[filled : end + FIRST_BUFFER_BYTES])):
            return
        filled += received
