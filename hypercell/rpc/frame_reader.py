"""Splits a stream into frames: a big-endian u32 length, then that many bytes. All listeners use this."""

from __future__ import annotations

import math
import struct
import threading

from hypercell.model.limits import KIB, MIB
from hypercell.rpc.frame_splitter import FrameSplitter
from hypercell.rpc.kernels.receive_buffer import room_for
from hypercell.runtime.budget import FREE_BYTES, SMALL_BYTES, Budget, Claim, Pace

LENGTH = struct.Struct(">I")
RECEIVE_BYTES = 32 * KIB
TLS_RECEIVE_BYTES = 256 * KIB  # a whole TLS read, since TLS drops the data it still buffers at end of stream
BULK_BYTES = 256 * KIB
MAX_PREALLOCATED_BYTES = 4 * MIB  # the most that is allocated for a frame before its bytes arrive
GROWTH = 8
FIRST_CLAIM_BYTES = 16 * KIB  # a large frame makes its first claim after this much has arrived


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.receive_buffer = room_for(TLS_RECEIVE_BYTES)


_PER_THREAD = _PerThread()


def shared_receive_buffer(size: int = TLS_RECEIVE_BYTES) -> memoryview:
    """Return a buffer to receive into. The connections of a thread share it, so its bytes must be copied at once."""
    return _PER_THREAD.receive_buffer[:size]


def next_claim(length: int, received: int) -> int:
    """A frame claims memory as its bytes arrive, so that a slow sender does not hold what it cannot use yet."""
    return min(length, max(min(GROWTH * received, SMALL_BYTES), 2 * received))


def grown_buffer(length: int, received: memoryview, preallocated: int = MAX_PREALLOCATED_BYTES) -> memoryview:
    """Return a larger buffer. Sizes are length / GROWTH^n, so the last copy moves only a small part of the frame."""
    size = length
    while size > max(preallocated, GROWTH * len(received)):
        size = math.ceil(size / GROWTH)
    buffer = room_for(size)
    buffer[: len(received)] = received
    return buffer


class FrameReader(FrameSplitter):
    """Does no I/O: a subclass receives into `get_buffer`, and then calls `buffer_updated`.

    Bytes arrive in a buffer that a thread's connections share, and are copied out at once. The rest of an incomplete
    frame is read directly into its own buffer, which grows as it fills. With a `requests` budget, a frame larger than
    FREE_BYTES is read only as far as its claim allows.
    """

    def __init__(self, max_frame_bytes: int, requests: Budget | None = None) -> None:
        self._max_frame_bytes = max_frame_bytes
        self._requests = requests
        self._receive_buffer = self._room = shared_receive_buffer(RECEIVE_BYTES)
        self._length = self._received = 0  # bytes of the incomplete frame's body
        self._claim: Claim | None = None  # the memory claimed for that body
        self._lacks_room = False  # while this is set, receive nothing
        self._pace = Pace()

    def frame_received(self, body: memoryview) -> None:
        raise NotImplementedError

    def claimed_frame_received(self, body: memoryview, claim: Claim) -> None:
        """Override this to hold the claim for longer, and then release it."""
        with claim:
            self.frame_received(body)

    def may_claim(self) -> bool:
        """Override this to stop a large frame from claiming memory while it could not be processed anyway."""
        return True

    def regulate_input(self) -> None:
        if self._unfinished is not None:
            self._offer_room()

    def _continue_frame(self, nbytes: int) -> None:
        body = self._unfinished
        assert body is not None
        self._received += nbytes
        self._pace.moved += nbytes
        if self._received < self._length:
            self.regulate_input()
            return
        claim, self._claim, self._unfinished, self._room = self._claim, None, None, self._receive_buffer
        if self._length >= BULK_BYTES:
            self._bulk_received()
        if claim:
            self._lacks_room = False
            self.claimed_frame_received(body, claim)
            self.regulate_input()
        else:
            self.frame_received(body)

    def _begin_frame(self, start: bytes) -> None:
        """Keep the start of a frame that has not arrived whole."""
        if len(start) < LENGTH.size:
            self._part_of_length = start
            return
        (length,), body, self._part_of_length = LENGTH.unpack_from(start), memoryview(start)[LENGTH.size :], b""
        if length > self._max_frame_bytes:
            self._refuse()
            return
        self._length, self._received, self._unfinished = length, len(body), body
        if self._requests and length > FREE_BYTES:
            self._claim = Claim(self._requests, length)
        self.regulate_input()

    def _offer_room(self) -> None:
        assert self._unfinished is not None
        received, end, claim = self._received, self._length, self._claim
        if claim:
            if received >= max(claim.size, FIRST_CLAIM_BYTES) and not claim.is_waiting and self.may_claim():
                if not claim.try_hold(size := next_claim(self._length, received)):
                    claim.hold_then(size, self._room_granted)
                self._watch_pace()
            self._lacks_room = received >= max(claim.size, FIRST_CLAIM_BYTES)
            end = claim.size or FREE_BYTES
        end = max(end, received + 1)  # a transport must never get an empty buffer
        if received == len(self._unfinished) and (claim is None or claim.size > received):
            preallocated = min(4 * claim.size, MAX_PREALLOCATED_BYTES) if claim else MAX_PREALLOCATED_BYTES
            self._unfinished = grown_buffer(self._length, self._unfinished, preallocated)
        elif received == len(self._unfinished):  # grow only to `end`: more would use memory that is not claimed
            self._unfinished = grown_buffer(end, self._unfinished)
        self._room = self._unfinished[received:end]

    def _use_whole_receive_buffer(self) -> None:
        self._receive_buffer = self._room = shared_receive_buffer()

    def _drop_unfinished(self) -> None:
        claim, self._claim, self._unfinished, self._room = self._claim, None, None, self._receive_buffer
        if claim:
            claim.release()

    def _refuse(self) -> None:
        """A frame is too long: end the connection."""
        raise NotImplementedError

    def _room_granted(self) -> None:
        """The claim of a frame was granted after a wait: call `regulate_input`."""
        raise NotImplementedError

    def _watch_pace(self) -> None:
        """Called when a frame holds a claim: start checking that its sender does not stall."""

    def _bulk_received(self) -> None:
        """A frame of BULK_BYTES or more is complete."""
