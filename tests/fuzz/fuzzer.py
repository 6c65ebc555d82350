"""What a fuzzer is, and what counts as a failure."""

import contextlib
import inspect
import random
from collections.abc import Callable
from typing import NamedTuple

from hypercell.model.errors import HypercellError
from tests.support.streams import deliver


class Refused(Exception):
    """Stands for the other documented refusals: a closed connection, or the ValueError of a kernel."""


class Fuzzer(NamedTuple):
    make: Callable  # from a Random, an input that is a Python literal
    check: Callable  # may be async; with `around`, it gets what that yields before the input
    quick: int  # the number of inputs in an ordinary test run
    around: Callable = contextlib.nullcontext

    def input(self, seed, number):
        return self.make(random.Random(f"{seed}/{number}"))

    @contextlib.asynccontextmanager
    async def running(self):
        """Yield a function that tells whether an input was "accepted" or "refused", and raises for all else."""

        async def outcome(given):
            try:
                result = self.check(given) if setting is None else self.check(setting, given)
                if inspect.isawaitable(result):
                    await result
            except (HypercellError, Refused):
                return "refused"
            return "accepted"

        async with self.around() as setting:
            yield outcome


class Wire:
    """A transport with no socket. A real one would log what `buffer_updated` raises, and so hide it."""

    def __init__(self, protocol):
        self.written = bytearray()
        self._protocol = protocol
        self._closed = False
        protocol.connection_made(self)

    def deliver(self, pieces):
        for piece in pieces:
            deliver(self._protocol, piece, self.is_closing)

    def write(self, data):
        self.written += data

    def writelines(self, pieces):
        self.written += b"".join(pieces)

    def close(self):
        self._closed = True

    abort = close

    def is_closing(self):
        return self._closed

    def get_extra_info(self, name):
        return None

    def resume_reading(self):
        pass


def framed(*messages):
    return b"".join(len(message).to_bytes(4, "big") + message for message in messages)
