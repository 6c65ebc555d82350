"""What must hold once the faults have been mended. Each check returns what is wrong."""

import asyncio
import re
import time

from hypercell.catalog import records
from hypercell.model.errors import HypercellError
from hypercell.model.ranges import STORES, RangeRecord

POLL_SECONDS = 0.25
_CRASH = re.compile(r"Traceback \(most recent|never retrieved|never awaited|Fatal Python error")


async def lasting(check, seconds, ask_seconds):
    """Return the faults that a check still finds after this long."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            found = await asyncio.wait_for(check(), ask_seconds)
        except (HypercellError, TimeoutError) as error:
            found = [f"no answer to {getattr(check, 'func', check).__qualname__}: {error!r}"]
        if not found or time.monotonic() > deadline:
            return found
        await asyncio.sleep(POLL_SECONDS)


async def absences(rig):
    status = await rig.client.status()
    present = sorted(status.servers), sorted(status.masters)
    whole = present == ([*rig.servers], [*rig.masters]) and not status.waiting and not status.problems
    return [] if whole else [str(status)]


async def complaints(client):
    status = await client.status()
    return [*status.storage_faults, *status.clock_faults, *status.troubles]


async def ranges(catalog, parent=records.TABLES):
    found = []
    for child in await catalog.children(parent):
        node = f"{parent}/{child}"
        found += (await catalog.get_each(node, await catalog.children(node), RangeRecord)).values()
    return [stored.record for stored in found]


async def leaks(catalog, stored_files):
    """Storage is to hold the files that ranges and holds refer to, the logs of live servers, and nothing more."""
    used = {path for range in await ranges(catalog) + await ranges(catalog, records.SNAPSHOTS) for path in range.paths}
    live = set(await catalog.children(records.SERVERS))
    files = await stored_files()
    stores = {path for path in files if path.startswith(f"{STORES}/")}
    logs = {path.split("/")[1] for path in files if path.startswith("logs/")}
    return [
        *(f"{path} is unused" for path in sorted(stores - used)),
        *(f"{path} is in use, but gone" for path in sorted(used - stores)),
        *(f"the log of {log} remains" for log in sorted(logs.union(await catalog.children(records.LOGS)) - live)),
        *(f"the garbage record {name} remains" for name in await catalog.children(records.GARBAGE)),
    ]


def tracebacks(logs):
    return [
        f"{log}:{number}: {line}"
        for log in logs
        for number, line in enumerate(log.read_text(errors="replace").splitlines(), 1)
        if _CRASH.search(line)
    ]
