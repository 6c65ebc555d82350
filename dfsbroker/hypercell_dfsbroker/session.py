"""One connection to the broker, served by one thread: read a call, carry it out, reply."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from msgspec import DecodeError

from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.codec import error_frame, request_decoder
from hypercell.rpc.handshake import Reception
from hypercell.rpc.kernels.message import frame
from hypercell_dfsbroker.backend import Backend, NewFile
from hypercell_dfsbroker.local.logs import LocalLogs
from hypercell_dfsbroker.peer import Peer
from hypercell_idl import dfsbroker as idl
from hypercell_idl.call import Call
from hypercell_idl.processes import ProcessInfo


class Session:
    def __init__(self, backend: Backend, peer: Peer, about: ProcessInfo) -> None:
        self._peer = peer
        self._backend = backend
        self._new_file: NewFile | None = None
        self._handlers: dict[type[Call[Any]], Callable[[Any], object]] = {
            idl.Describe: lambda call: idl.StorageInfo(backend.is_remote, backend.identity),
            idl.DescribeBroker: lambda call: about,
            idl.CreateFile: self._create,
            idl.AppendFile: lambda call: self._unfinished().append(call.data),
            idl.FinishFile: lambda call: self._unfinished().finish(),
            idl.PutFile: lambda call: backend.put(call.path, call.data),
            idl.OpenFile: lambda call: backend.open(call.path),
            idl.ReadFile: lambda call: backend.read(call.path, call.offset, self._reserved(call.size)),
            idl.ListFiles: lambda call: backend.list_files(call.folder),
            idl.DeleteFiles: lambda call: backend.delete(call.paths),
            idl.AppendLog: lambda call: backend.logs.append(call.log, call.segment, call.offset, call.data, call.sync),
            idl.FailAppend: self._fail_append,
            idl.FenceLog: lambda call: backend.logs.fence(call.log),
            idl.ReadLog: lambda call: backend.logs.read(call.log, call.segment, call.offset, self._reserved(call.size)),
            idl.TrimLog: lambda call: backend.logs.trim(call.log, call.before),
            idl.ListLogs: lambda call: backend.logs.names(),
        }

    def serve(self, caller: str) -> None:
        """Return when the peer leaves, or sends something that is not a call."""
        decode = request_decoder(self._handlers).decode
        reception = Reception(caller)
        try:
            while not reception.is_accepted:
                self._peer.send(reception.answer(self._peer.receive()))
            while True:
                self._peer.send(self._reply(*decode(self._peer.receive())))
        except (OSError, DecodeError, UnicodeDecodeError, RecursionError):
            pass
        finally:
            self._peer.release()
            if self._new_file:
                self._new_file.close()

    def _reply(self, call_id: int, call: Call[Any]) -> bytearray:
        try:
            return frame((call_id, 0, self._handlers[type(call)](call)))
        except Exception as error:
            return error_frame(call_id, error)

    def _create(self, call: idl.CreateFile) -> idl.LocalNewFile | None:
        earlier, self._new_file = self._new_file, None
        if earlier:
            earlier.close()
        self._new_file = self._backend.create(call.path)
        return self._new_file.offer()

    def _fail_append(self, call: idl.FailAppend) -> None:
        if not isinstance(logs := self._backend.logs, LocalLogs):
            raise HypercellError(Code.INVALID_OPERATION, "only a local disk takes direct appends")
        error = OSError(call.errno, os.strerror(call.errno))
        logs.fail_append(call.log, call.segment, call.offset, error, call.was_in_sync)

    def _unfinished(self) -> NewFile:
        if self._new_file is None:
            raise HypercellError(Code.STORAGE_FAILED, "the file was given up when its connection to the broker broke")
        return self._new_file

    def _reserved(self, size: int) -> int:
        if size > idl.MAX_READ_BYTES:
            raise HypercellError(Code.LIMIT_EXCEEDED, f"a read of {size} bytes; the limit is {idl.MAX_READ_BYTES}")
        self._peer.reserve(size)
        return size
