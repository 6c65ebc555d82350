"""Bounds the mutations of one request. A long constant or an IN makes a small request into a large write."""

from __future__ import annotations

from collections.abc import Callable

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.options import Options
from hypercell.model.limits import MAX_FRAME_BYTES
from hypercell.runtime.budget import FREE_BYTES


class WriteRoom:
    def __init__(self, options: Options) -> None:
        self._hold = options.hold
        self._size = 0
        self._held = FREE_BYTES + 2 * options.request_bytes

    async def fit(self, bind: Callable[[], bytes]) -> bytes:
        """Return the mutation that `bind` makes, once there is memory for it. It is not kept while that is awaited."""
        mutation = bind()
        self._size = checked_size(self._size + len(mutation))
        if self._hold and self._size > self._held:
            del mutation
            self._held = 2 * self._size
            await self._hold(self._held)
            return bind()
        return mutation


def checked_size(size: int) -> int:
    if size > MAX_FRAME_BYTES:
        raise InvalidRequest(f"the write comes to more than {MAX_FRAME_BYTES} bytes")
    return size
