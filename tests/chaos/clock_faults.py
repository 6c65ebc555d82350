"""Wall clocks that jump, and are set right again. A target is some names, and the error in seconds.

A cluster that is starting cannot tell a clock that is up to 28 days ahead from a time switched off, and it believes
machines that agree. Such jumps are therefore made only in a cluster that knows the time.
"""

import asyncio
import contextlib
import random

from hypercell.model.units import SECOND
from hypercell.runtime.clock import TOLERANCE, Clock
from hypercell_master.timekeeper import MAX_GAP
from tests.chaos.processes import MASTERS, SERVERS

DAY = 86400


async def jump_process(rig, target, seconds):
    name, error = target
    await _jump(rig, [rig.processes[name]], error, seconds)


async def jump_hosts(rig, target, seconds):
    hosts, error = target
    await _jump(rig, _on(rig, hosts), error, seconds)


async def reboot_with_wrong_clock(rig, target, seconds):
    """All masters and range servers lose the time at once, and one host comes back with a wrong clock."""
    wrong_host, error = target
    hosts = SERVERS + MASTERS
    async with rig.waiting_turn:
        with _wrong_by(_on(rig, [wrong_host]), error):
            async with rig.holding(*(process.name for process in _on(rig, hosts))) as processes:
                for process in processes:
                    process.kill()
                await asyncio.sleep(seconds)
                booted = {host: Clock().boot_ns() - number * SECOND for number, host in enumerate(hosts)}
                for process in processes:
                    process.clocks.boot(booted[process.host])
                    process.start()
            await _until_time_is_known(rig)
            await _until_reported(rig, _on(rig, [wrong_host]))


async def _jump(rig, processes, error, seconds):
    is_wrong = abs(error) * SECOND > TOLERANCE
    hosts = {process.host for process in processes}
    is_credible = is_wrong and error > 0 and (error * SECOND <= MAX_GAP or len(hosts) > 1)
    async with rig.waiting_turn if is_credible else contextlib.nullcontext():
        if is_credible:
            await _until_time_is_known(rig)
        with _wrong_by(processes, error):
            await asyncio.sleep(seconds)
            if is_wrong:
                await _until_reported(rig, processes)


@contextlib.contextmanager
def _wrong_by(processes, error):
    if abs(error) * SECOND > MAX_GAP:
        error += random.uniform(0, DAY)  # or two faults at once would be two machines that agree
    with contextlib.ExitStack() as stack:
        for process in processes:
            stack.enter_context(process.clocks.wrong_by(error))
        yield


async def _until_time_is_known(rig):
    async def doubts():
        status = await rig.client.status()
        return [] if status.is_in_charge and len(status.servers) == len(SERVERS) else [str(status)]

    await rig.expect("outage", doubts)


async def _until_reported(rig, processes):
    """Health has to name the wrong clock of a range server or of the active master, or say that all are wrong."""

    async def silence():
        status = await rig.client.status()
        said = " ".join(status.clock_faults)
        names = [each.name for each in processes if each.name in (*SERVERS, status.master)]
        unnamed = [name for name in names if f"the clock of {name} is" not in said and "the clock is" not in said]
        return [f"health does not name the wrong clock of {name}" for name in unnamed]

    await rig.expect("unreported", silence)


def _on(rig, hosts):
    return [process for process in rig.processes.values() if process.host in hosts]
