"""A steady load on every range of a table, which remembers when each write was acknowledged."""

import asyncio
import contextlib
import itertools
import threading
import time
from concurrent.futures import Future

import uvloop

from hypercell.client.client import Client
from hypercell.model.scanspec import ScanSpec
from hypercell.model.schema import AccessGroup, Family, Schema
from tests.support.local import pack
from tests.support.waiting import eventually

PREFIXES = [b"%d" % number for number in range(6)]  # a range and a writer for each
PATIENCE = 300


class Writers:
    """A context manager. The writers run on a thread of their own, through a native client."""

    def __init__(self, hyperspace, credentials, pause):
        self.times = {prefix: [] for prefix in PREFIXES}
        self._hyperspace, self._credentials, self._pause = hyperspace, credentials, pause
        self._ended = Future()
        self._stop = threading.Event()

    def __enter__(self):
        threading.Thread(target=self._run, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stop.set()

    def wait_for_progress(self):
        """Wait until each range has acknowledged a write that was sent after this call."""
        counts = {prefix: len(times) + 2 for prefix, times in self.times.items()}
        eventually(lambda: self._ended.done() or all(len(self.times[key]) >= counts[key] for key in counts), PATIENCE)
        assert not self._ended.done(), self._ended.result()

    def longest_pause(self, since):
        """Return the longest time for which some range acknowledged nothing."""
        pairs = (pair for times in self.times.values() for pair in itertools.pairwise([*times]))
        return max(later - earlier for earlier, later in pairs if later > since)

    def finish(self):
        """Stop, and return the acknowledged rows that a scan lacks."""
        self._stop.set()
        found = self._ended.result(PATIENCE)
        return {_row(prefix, number) for prefix, times in self.times.items() for number in range(len(times))} - found

    def _run(self):
        try:
            self._ended.set_result(uvloop.run(self._write_and_scan()))
        except Exception as error:
            self._ended.set_exception(error)

    async def _write_and_scan(self):
        client = await Client.connect(self._hyperspace, wait=PATIENCE, credentials=self._credentials)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(client.close)
            await client.create_table("/load", Schema((AccessGroup("default", (Family("f"),)),)), PREFIXES[1:])
            table = await client.table("/load")
            await asyncio.gather(*(self._write(table, prefix) for prefix in PREFIXES))
            return {cell.row async for page in table.scan(ScanSpec()) for cell in page.unpack()}

    async def _write(self, table, prefix):
        times = self.times[prefix]
        while not self._stop.is_set():
            await table.write(await pack(table, [(_row(prefix, len(times)), b"f", b"", b"v" * 100)]))
            times.append(time.monotonic())
            await asyncio.sleep(self._pause)


def _row(prefix, number):
    return b"%s-%08d" % (prefix, number)
