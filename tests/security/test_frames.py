import asyncio
import socket

from hypercell.rpc.frames import LENGTH, FrameProtocol
from hypercell.security.credentials import SERVICE_NAME, serving_with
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
