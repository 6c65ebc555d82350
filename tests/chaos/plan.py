"""A seeded plan of faults."""

import asyncio
import logging
from typing import NamedTuple

LANES = 2  # so that one fault can strike the recovery from another

logger = logging.getLogger("chaos")


class Fault(NamedTuple):
    kind: str
    target: object
    seconds: float
    calm: float


def plan(rig, rng, kinds):
    """Yield faults without end. Each kind comes once before any comes again."""
    while True:
        for kind in rng.sample(kinds, len(kinds)):
            _, targets, seconds = rig.kinds[kind]
            yield Fault(kind, rng.choice(targets), round(rng.uniform(*seconds), 2), rng.uniform(*rig.calm_seconds))


async def follow(rig, planned, seconds, counts):
    """Bring about the faults that can begin within this time, and count them by kind."""
    loop = asyncio.get_running_loop()
    end = loop.time() + seconds

    async def lane():
        while loop.time() < end:
            kind, target, lasting, calm = next(planned)
            logger.info("%s: %s, for %s s", kind, target, lasting)
            counts[kind] += 1
            await rig.kinds[kind][0](rig, target, lasting)
            logger.info("%s: %s, is over", kind, target)
            await asyncio.sleep(min(calm, end - loop.time()))

    async with asyncio.TaskGroup() as tasks:
        for _ in range(LANES):
            tasks.create_task(lane())
