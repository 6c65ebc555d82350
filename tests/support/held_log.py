"""Keeps writes waiting for the commit log, in a chosen order."""

import asyncio
import contextlib

from tests.support.waiting import until


async def in_order(range, *calls):
    """Start each call once the one before it has its revision."""
    tasks = []
    for call in calls:
        waiting = len(range.pending.queue)
        tasks.append(asyncio.create_task(call))
        await until(lambda waiting=waiting: len(range.pending.queue) > waiting)
    return tasks


@contextlib.contextmanager
def appends_held(cluster):
    """Within it, a record that is sent to the log gets no reply. Yields the list of those that are sent from now on."""
    storage, released, appends = cluster["rs1"].storage, asyncio.Event(), []
    append = storage.append_log

    async def held_append(*arguments):
        appends.append(arguments)
        await released.wait()
        await append(*arguments)

    storage.append_log = lambda *arguments: asyncio.ensure_future(held_append(*arguments))
    yield appends
    released.set()
