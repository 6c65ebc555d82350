"""Repairs one damaged file: replaces it from a backup, or discards it. An intact file is left alone."""

from __future__ import annotations

import re

from hypercell.backup.check import DAMAGE
from hypercell.backup.manifest import key_of
from hypercell.backup.repository import Repository
from hypercell.backup.required_files import Rows, Survey, take_survey
from hypercell.backup.stores import Stores
from hypercell.client.cluster import Cluster
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.ranges import ChangeFile, StoreFile
from hypercell_idl.backup import DiscardStore, ReopenStore, ShortenLog

_SEGMENT = re.compile(r"logs/([^/]+)/(\d+)\.log")


async def replace_store(cluster: Cluster, path: str, repository: Repository) -> None:
    if _SEGMENT.fullmatch(path):
        raise HypercellError(Code.INVALID_ARGUMENT, "a backup holds no commit logs; see --discard")
    stores = Stores(cluster)
    file = await _damaged(stores, await take_survey(cluster), path)
    if isinstance(file, ChangeFile):
        raise HypercellError(Code.INVALID_ARGUMENT, "a backup holds no change files; see --discard")
    copy = next(
        (copy for copy in await repository.copies() if (copy.key, copy.size) == (key_of(file), file.size)), None
    )
    if copy is None:
        raise HypercellError(Code.FILE_NOT_FOUND, f"no backup in {repository.url} has {path}")
    await repository.verify_copy(copy)  # before overwriting the original, which may be partly readable
    await stores.restore_file(file, repository, copy)
    await stores.broadcast(ReopenStore(path))


async def discard(cluster: Cluster, path: str) -> list[Rows]:
    """Return the rows that used the file. Snapshots still reference it afterwards."""
    stores, survey = Stores(cluster), await take_survey(cluster)
    if segment := _SEGMENT.fullmatch(path):
        await _shorten_log(cluster, stores, survey, segment[1], int(segment[2]))
        return survey.users[segment[1]]
    await _damaged(stores, survey, path)

    async def attempt() -> None:
        await stores.broadcast(DiscardStore(path))
        for rows in (await take_survey(cluster)).users[path]:
            if rows.kind == "table":
                raise Unavailable(Code.NOT_SERVING, f"{rows}: the range is not served")

    await cluster.retry(attempt)
    return survey.users[path]


async def _damaged(stores: Stores, survey: Survey, path: str) -> StoreFile | ChangeFile:
    if (file := survey.files.get(path)) is None:
        raise HypercellError(Code.FILE_NOT_FOUND, f"nothing needs {path}; give a path as `hypercell check` prints it")
    try:
        await stores.verify(file)
    except HypercellError as error:
        if error.code in DAMAGE:
            return file
        raise
    await stores.broadcast(ReopenStore(path))  # an operator may have restored it by hand
    raise HypercellError(Code.NOTHING_TO_DO, f"{path} is sound")


async def _shorten_log(cluster: Cluster, stores: Stores, survey: Survey, log: str, segment: int) -> None:
    if log not in survey.logs:
        raise HypercellError(Code.FILE_NOT_FOUND, f"no range needs the log {log}")
    await cluster.retry(cluster.reload_members)
    if server := cluster.servers.live.get(log):
        advice = f"nothing is lost if you `hypercell drain {server.name}` and then restart it"
        raise HypercellError(Code.INVALID_OPERATION, f"the server of the log {log} is running, so {advice}")
    flaws = [flaw for flaw in await stores.verify_log(log) if flaw.segment == segment]
    if not flaws:
        raise HypercellError(Code.NOTHING_TO_DO, f"segment {segment} of the log {log} is sound, or is not needed")
    await cluster.call_master(ShortenLog(log, flaws[0]))
