"""`hypercell backup`, `backups`, `restore`, `check` and `repair`."""

from __future__ import annotations

import argparse
import asyncio
import sys
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import TypeVar

from rich.filesize import decimal

from hypercell.backup import maintenance
from hypercell.backup import repair as repairs
from hypercell.backup.check import check as check_cluster
from hypercell.backup.manifest import Copy, Manifest
from hypercell.backup.ownership import choose_backup
from hypercell.backup.repository import Repository
from hypercell.backup.restore import restore_all, restore_table
from hypercell.backup.take import cluster_id, take_backup
from hypercell.cli.members import call_cluster
from hypercell.client.cluster import Cluster
from hypercell.model.errors import Code, HypercellError
from hypercell.model.paths import resolve
from hypercell.model.ranges import CHANGE_FILE

T = TypeVar("T")


def backup(options: argparse.Namespace) -> None:
    repository = Repository(options.url)
    taken = _run(options, lambda cluster: take_backup(cluster, repository, take_over=options.take_over))
    if (began := taken.manifest.began) != taken.id:
        cause = f"this machine's clock read {began}, which is not after the backup before"
        print(f"warning: {cause}; the id keeps the order, and is not the time", file=sys.stderr)
    if options.dir and _lies_in(options.url, options.dir):
        print(f"warning: {options.url} is in the cluster's own directory, and would be lost with it", file=sys.stderr)
    print(f"backup {taken.id} is whole: {_contents(taken.manifest)}; copied {_files(taken.new)}")


def _lies_in(url: str, directory: Path) -> bool:
    path = url.removeprefix("file://")
    return "://" not in path and Path(path).resolve().is_relative_to(directory.resolve())


def restore(options: argparse.Namespace) -> None:
    if options.new_path is not None and options.table is None:
        raise HypercellError(Code.INVALID_ARGUMENT, "--as needs --table")
    repository = Repository(options.url)
    id = asyncio.run(choose_backup(repository, options.backup))
    if options.table is None:
        restored = _run(options, lambda cluster: _restore_all(cluster, repository, id, not options.no_grants))
    else:
        paths = resolve("/", options.table), resolve("/", options.new_path or options.table)
        restored = _run(options, lambda cluster: restore_table(cluster, repository, id, *paths))
    for name in sorted(restored.roles):
        print(f"restored the role {name}")
    for user, right, namespace in restored.grants:
        print(f"granted {user} the {right.name.lower()} right on {namespace}")
    print(f"restored {_contents(restored)} from backup {id}")


async def _restore_all(cluster: Cluster, repository: Repository, id: str, with_grants: bool) -> Manifest:
    restored = await restore_all(cluster, repository, id, with_grants=with_grants)
    if restored.cluster != await cluster_id(cluster):
        advice = f"if this one replaces it, add --take-over to its first backup to {repository.url}"
        print(f"note: the backup is of another cluster; {advice}", file=sys.stderr)
    if restored.roles and cluster.catalog.credentials is None:
        print("warning: this cluster runs without TLS, so it asks no one for a password", file=sys.stderr)
    return restored


def check(options: argparse.Namespace) -> None:
    checked, faults, unused = _run(options, check_cluster)
    for fault in faults:
        print(fault.cause, *fault.rows, sep="\n    ")
    for path in unused:
        print(f"note: nothing needs {path}")
    size = decimal(sum(file.size for file in checked.stores.values()))
    changes = f", {_count(len(checked.change_files), 'change file')}" if checked.change_files else ""
    print(
        f"checked {_count(checked.tables, 'table')}, {_count(checked.snapshots, 'snapshot')},"
        f" {_count(len(checked.stores), 'cell store')} ({size}){changes}"
        f" and {_count(len(checked.logs), 'commit log')}:",
        _count(len(faults), "fault") if faults else "no faults",
    )
    if faults:
        sys.exit(1)


def repair(options: argparse.Namespace) -> None:
    if not options.discard:
        repository = Repository(options.url)
        _run(options, lambda cluster: repairs.replace_store(cluster, options.path, repository))
        print(f"{options.path} is sound again")
        return
    loss = "its change feed now starts after that file" if options.path.endswith(CHANGE_FILE) else "may have lost cells"
    for rows in _run(options, lambda cluster: repairs.discard(cluster, options.path)):
        print(f"{rows}: {loss if rows.kind == 'table' else 'is still damaged; drop it'}")


def list_backups(options: argparse.Namespace) -> None:
    repository, sound = Repository(options.url), True
    if not (ids := asyncio.run(repository.ids())):
        raise repository.empty_error()
    for id in ids:
        try:
            manifest = asyncio.run(repository.read_manifest(id))
            began = f"\tbegan at {manifest.began} by its clock" if manifest.began not in ("", id) else ""
            print(f"{id}\tcluster {manifest.cluster}\t{_contents(manifest)}{began}")
        except HypercellError as error:
            print(f"{id}\t{error.cause}")
            sound = False
    if not sound:
        sys.exit(1)


def verify_backup(options: argparse.Namespace) -> None:
    repository = Repository(options.url)
    id = asyncio.run(choose_backup(repository, options.backup))
    manifest = asyncio.run(repository.read_manifest(id))
    if complaints := asyncio.run(maintenance.verify_backup(repository, manifest)):
        print(*complaints, f"backup {id} has {_count(len(complaints), 'fault')}", sep="\n")
        sys.exit(1)
    print(f"backup {id} is sound: {_contents(manifest)}")


def prune_backups(options: argparse.Namespace) -> None:
    ids, copies = asyncio.run(maintenance.prune(Repository(options.url), options.keep))
    print(f"removed {_count(len(ids), 'backup')} and {_files(copies)}")


def _run(options: argparse.Namespace, work: Callable[[Cluster], Awaitable[T]]) -> T:
    return asyncio.run(call_cluster(options, lambda client: work(client.cluster)))


def _contents(manifest: Manifest) -> str:
    return f"{_count(len(manifest.tables), 'table')} in {_files(manifest.stores.values())}"


def _files(copies: Collection[Copy]) -> str:
    return f"{_count(len(copies), 'file')} ({decimal(sum(copy.size for copy in copies))})"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
