"""A location takes backups from one cluster, its owner. It may also hold backups of earlier owners.

If a location has backups but no owner record, the next of those backups' clusters to back up becomes the owner.
"""

from __future__ import annotations

from hypercell.backup.concurrency import each
from hypercell.backup.repository import Repository
from hypercell.model.errors import Code, Corrupt, HypercellError


async def claim(repository: Repository, cluster: str, *, take_over: bool) -> None:
    """Make a cluster the owner, or refuse and change nothing."""
    owners = await repository.owners()
    if owners == {cluster}:
        return
    if not take_over:
        _refuse_if_any(repository, cluster, owners - {cluster})
        if cluster not in (makers := await _latest_by_cluster(repository)):
            _refuse_if_any(repository, cluster, set(makers))
    if not owners:
        await repository.make_private()
    await repository.add_owner(cluster)
    # List after adding, so that if two clusters race, at least one sees both.
    others = await repository.owners() - {cluster}
    if take_over:
        await each(others, repository.remove_owner)
    elif others:
        await repository.remove_owner(cluster)
        _refuse_if_any(repository, cluster, others)


async def require_owner(repository: Repository, cluster: str) -> None:
    _refuse_if_any(repository, cluster, await repository.owners() - {cluster})


async def choose_backup(repository: Repository, id: str | None) -> str:
    """Check that the given backup exists or, for None, return the id of the owner's latest backup."""
    if not (ids := await repository.ids()):
        raise repository.empty_error()
    if id is not None:
        if id not in ids:
            raise HypercellError(
                Code.FILE_NOT_FOUND, f"there is no backup {id} in {repository.url}; the latest is {ids[-1]}"
            )
        return id
    owners = await repository.owners()
    if owners == {(await repository.read_manifest(ids[-1])).cluster}:
        return ids[-1]
    latest = await _latest_by_cluster(repository)
    candidates = {cluster: id for cluster, id in latest.items() if cluster in owners} or latest
    if len(candidates) > 1:
        choices = ", ".join(f"{id} of cluster {cluster}" for cluster, id in candidates.items())
        cause = f"{repository.url} holds backups of {len(candidates)} clusters; choose with --backup"
        raise HypercellError(Code.INVALID_ARGUMENT, f"{cause}. The latest are {choices}")
    return candidates.popitem()[1]


async def _latest_by_cluster(repository: Repository) -> dict[str, str]:
    """Return each cluster's latest backup id. Damaged manifests are skipped, unless all are damaged."""
    damage: list[Corrupt] = []

    async def cluster_of(id: str) -> str | None:
        try:
            return (await repository.read_manifest(id)).cluster
        except Corrupt as error:
            damage.append(error)
            return None

    latest = {cluster: id for id, cluster in (await each(await repository.ids(), cluster_of)).items() if cluster}
    if damage and not latest:
        raise Corrupt(f"cannot tell which cluster {repository.url} belongs to: {damage[0].cause}")
    return latest


def _refuse_if_any(repository: Repository, cluster: str, others: set[str]) -> None:
    if others:
        cause = f"{repository.url} belongs to cluster {', '.join(sorted(others))}, and this is cluster {cluster}"
        advice = "give it a URL of its own, or add --take-over if it replaces that cluster"
        raise HypercellError(Code.INVALID_OPERATION, f"{cause}; {advice}")
