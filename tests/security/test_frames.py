import asyncio
import random
import socket

from hypercell.model.limits import MIB
from hypercell.rpc.channel import Channel
from hypercell.rpc.credentials import SERVICE_NAME, serving_with
from hypercell.rpc.frame_reader import LENGTH
from hypercell.rpc.frames import FrameProtocol
from hypercell.rpc.server import RpcServer
from hypercell_idl.call import Call
from tests.support.budgets import peak_of
from tests.support.secure import Certs


async def test_frames_that_come_just_before_an_abrupt_end_are_all_received(tmp_path):
    certs, loop = Certs(tmp_path), asyncio.get_running_loop()
    frames, received, ended = [b"%04d" % number * 250 for number in range(100)], [], asyncio.Event()

    class Receiver(FrameProtocol):
        def frame_received(self, body):
            received.append(bytes(body))

        def connection_lost(self, exc):
            ended.set()

    async with await loop.create_server(lambda: Receiver(1000), "127.0.0.1", **serving_with(certs.service)) as server:
        plain = socket.create_connection(server.sockets[0].getsockname())
        with await asyncio.to_thread(
            certs.context(certs["alice"]).wrap_socket, plain, server_hostname=SERVICE_NAME
        ) as peer:
            peer.sendall(b"".join(LENGTH.pack(len(frame)) + frame for frame in frames))
            peer.shutdown(socket.SHUT_WR)  # with no close_notify, and before the loop has read anything
            await ended.wait()
    assert received == frames


class Echo(Call[bytes]):
    repeatable = True

    data: bytes


async def test_large_calls_and_replies_take_turns_and_arrive_whole(tmp_path, monkeypatch):
    certs, rng = Certs(tmp_path), random.Random(1)
    server = RpcServer({Echo: lambda call: call.data}, certs.service, capacity=MIB)
    await server.listen("127.0.0.1:0")
    peaks = [peak_of(monkeypatch, budget) for budget in server.budgets]
    channels = [Channel(server.address, certs.service) for _ in range(8)]
    sent = [rng.randbytes(size) for size in (70_000, 300_000, 5 * MIB) for _ in channels]
    try:
        calls = (channel.call_in_any_order(Echo(data), 60) for channel, data in zip(channels * 3, sent, strict=True))
        assert await asyncio.gather(*calls) == sent
        assert [5 * MIB < peak() < 7 * MIB for peak in peaks] == [True, True]
    finally:
        for channel in channels:
            channel.close()
        await server.close()
