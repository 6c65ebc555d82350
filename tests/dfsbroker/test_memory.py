"""The bytes that a broker holds do not follow the number of its clients."""

import asyncio
import socket
from contextlib import ExitStack, closing

from hypercell.model.limits import KIB, MIB
from hypercell.rpc.frame_reader import LENGTH
from hypercell.rpc.handshake import greeting
from hypercell.rpc.kernels.message import frame
from hypercell.storage.dfs import DfsClient
from hypercell.storage.direct_writes import DirectWriter
from hypercell_dfsbroker.local.backend import LocalBackend
from hypercell_dfsbroker.local.disk import Disk
from hypercell_dfsbroker.peer import Peer, SharedMemory
from hypercell_dfsbroker.server import BrokerServer
from hypercell_idl.dfsbroker import ReadFile
from tests.support.budgets import be_patient, lose_patience, narrow_socket, peak_of
from tests.support.storage import write_file
from tests.support.waiting import until

CAPACITY = 4 * MIB
DATA = bytes(range(256)) * (48 * KIB)


async def test_peers_that_stall_are_bounded_and_hold_others_up_only_for_a_while(tmp_path, monkeypatch):
    be_patient(monkeypatch)
    monkeypatch.setattr(DirectWriter, "open", lambda *_: None)  # as on another machine
    with ExitStack() as stack:
        server = stack.enter_context(closing(BrokerServer(LocalBackend(Disk(str(tmp_path))), capacity=CAPACITY)))
        storage = stack.enter_context(closing(await DfsClient.connect(server.address, 60)))
        requests, replies = server.memory.budgets
        peaks = peak_of(monkeypatch, requests), peak_of(monkeypatch, replies)
        await asyncio.gather(*(write_file(storage, f"f/{number}", DATA) for number in range(6)))
        assert (tmp_path / "f/5").read_bytes() == DATA
        assert peaks[0]() <= CAPACITY + 2 * len(DATA)

        for _ in range(4):
            read = frame((1, ReadFile("f/0", 0, len(DATA))))
            stack.enter_context(narrow_socket(server.address)).sendall(greeting() + read)
        stack.enter_context(narrow_socket(server.address)).sendall(LENGTH.pack(100 * MIB) + DATA)
        await until(lambda: replies.waiting == 3)
        large = asyncio.gather(storage._call(ReadFile("f/1", 0, len(DATA))), write_file(storage, "f/late", DATA))
        await until(lambda: replies.waiting == 4 and requests.waiting == 1)
        await storage.append_log("log", 1, 0, DATA[:MIB], True)
        lose_patience(monkeypatch)
        assert await large == [DATA, None]
        assert peaks[1]() <= len(DATA) + KIB


def test_a_pipelined_frame_claims_no_memory_before_its_turn():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        peer = Peer(ours, memory := SharedMemory(CAPACITY))
        long = DATA[: 100 * KIB]
        theirs.sendall(LENGTH.pack(5) + b"first" + LENGTH.pack(len(long)) + long)
        assert peer.receive() == b"first"
        assert memory.budgets.requests.held == 0
        peer.send(bytearray(b"reply"))
        assert peer.receive() == long
        assert memory.budgets.requests.held == len(long)
