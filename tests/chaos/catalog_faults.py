"""Catalogs that are out of date, or lost."""

import asyncio
import contextlib
import secrets
import signal

from tests.chaos import health
from tests.chaos.processes import MASTERS, RIVAL, SERVERS

RECOVER = "--recover-catalog"
OUT_OF_DATE = "is out of date, or is a copy"
# Why a process may refuse to start before a recovery is over. A supervisor would start it again.
TOO_EARLY = ("is empty, but the storage belongs to cluster", "storage is full")


async def keep_old_catalog(rig):
    """Copy hyperspace's directory. A copy that is still current may take over, so a change then outdates it."""

    async def change():
        await rig.client.create_namespace(f"/{secrets.token_hex(8)}")
        return []

    async with rig.holding("hyperspace") as [hyperspace]:
        hyperspace.signal(signal.SIGSTOP)
        copy = rig.disks.read("hyperspace")
        hyperspace.signal(signal.SIGCONT)
    if await rig.expect("outage", change):
        rig.old_catalogs[1:] = [copy]


async def start_stale_catalog(rig, age, _):
    """Start a master and a range server on an old copy of the catalog. Both must refuse to run."""
    members = [rig.rival["master"], rig.rival["rangeserver"]]

    async def undecided():
        return [f"{each.name} neither joins nor ends" for each in members if not each.status and not _has_joined(each)]

    async with rig.waiting_turn:
        if age == "new":
            await keep_old_catalog(rig)
        rig.disks.replace(RIVAL, rig.old_catalogs[0 if age == "first" else -1])
        with _rival_running(rig):
            await rig.expect("not refused", undecided)
            wrong = [each for each in members if _has_joined(each) or not each.has_failed_with(OUT_OF_DATE)]
            rig.note("not refused", [f"{each.name} was not refused as out of date" for each in wrong])


async def roll_catalog_back(rig, _, seconds):
    """Restart hyperspace on an old copy under the running cluster, whose masters and range servers must end."""

    async def survivors():
        return _survivors(members)

    async with rig.waiting_turn:
        await keep_old_catalog(rig)
    await asyncio.sleep(seconds)
    async with _holding_cluster(rig) as [hyperspace, *members]:
        hyperspace.kill()
        current = rig.disks.read("hyperspace")
        rig.disks.replace("hyperspace", rig.old_catalogs[-1])
        hyperspace.start()
        await rig.expect("not refused", survivors)
        _restart_on(rig, current, [hyperspace, *members])


async def lose_catalog(rig, name, seconds):
    """Hyperspace comes back empty, and one master is restarted to recover the catalog. All else runs on."""
    master = rig.processes[name]

    async def absences():
        _restart_early_ones(members, master)
        return await health.absences(rig)

    async with _holding_cluster(rig) as [hyperspace, *members]:
        hyperspace.kill()
        rig.disks.replace("hyperspace", {})
        hyperspace.start()
        await asyncio.sleep(seconds)
        master.kill()
        master.start(RECOVER)
        await rig.expect("outage", absences)


async def recover_elsewhere(rig, _, seconds):
    """Recover the catalog on another host while the cluster runs. Its masters and range servers must end.

    The clients stay with them, so the new catalog must lead to every write that they still acknowledge.
    The cluster is then started again on that catalog.
    """
    master, server = rig.rival["master"], rig.rival["rangeserver"]

    async def unfinished():
        _restart_early_ones([master, server], master)
        absent = [f"{each.name} has not joined" for each in (master, server) if not _has_joined(each)]
        return absent + _survivors(members)

    async with _holding_cluster(rig) as [hyperspace, *members]:
        rig.disks.replace(RIVAL, {})
        with _rival_running(rig, RECOVER):
            await rig.expect("not refused", unfinished)
            await asyncio.sleep(seconds)
        _restart_on(rig, rig.disks.read(RIVAL), [hyperspace, *members])


@contextlib.asynccontextmanager
async def _holding_cluster(rig):
    """Other faults can still strike the DFS brokers, storage, clocks and the network."""
    async with rig.waiting_turn, rig.disks.turns["hyperspace"], rig.holding("hyperspace", *SERVERS, *MASTERS) as held:
        yield held


@contextlib.contextmanager
def _rival_running(rig, *master_options):
    with contextlib.ExitStack() as stack:
        for role, process in rig.rival.items():
            stack.callback(process.kill)
            process.start(*(master_options if role == "master" else ()))
        yield


def _restart_on(rig, catalog, processes):
    for process in processes:
        process.kill()
    rig.disks.replace("hyperspace", catalog)
    for process in processes:
        process.start()


def _survivors(members):
    return [f"{each.name} has not ended as out of date" for each in members if not each.has_failed_with(OUT_OF_DATE)]


def _restart_early_ones(members, recovering):
    for member in members:
        if member.has_failed_with(*TOO_EARLY):
            member.start(*([RECOVER] if member is recovering else []))


def _has_joined(member):
    return "has joined" in member.output()
