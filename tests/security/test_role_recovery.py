"""Roles outlast a lost catalog, and come back from a backup."""

from hypercell.access.policy import Policy
from hypercell.backup.repository import Repository
from hypercell.backup.restore import restore_all
from hypercell.backup.take import take_backup
from hypercell.client.roles import read_policy
from hypercell_idl.access import Right
from hypercell_idl.roles import DropRole, RestoreRoles, Role
from tests.support.local import LocalCluster

ANN, BOSS = (f"$2a$10${letter * 21}.{letter * 31}" for letter in "ab")
ROLES = {"ann": Role(True, ANN, ("staff",)), "staff": Role(False), "boss": Role(True, ANN)}
GRANTS = {"staff": {"/a": Right.WRITE}}


async def fill(client):
    await client.cluster.call_master(RestoreRoles(ROLES))
    await client.set_right("staff", "/a", Right.WRITE)


async def test_roles_are_recovered_from_a_checkpoint_and_from_later_edits():
    async with LocalCluster() as cluster:
        await fill(cluster.client)
        await cluster.master.pulse._checkpoint()
        await cluster.lose_catalog_and_recover()
        await cluster.settle()
        assert await read_policy(cluster.client.cluster) == Policy(GRANTS, ROLES)
        await cluster.client.cluster.call_master(DropRole("staff"))
        await cluster.lose_catalog_and_recover()
        await cluster.settle()
        assert await read_policy(cluster.client.cluster) == Policy({}, dict.fromkeys(["ann", "boss"], Role(True, ANN)))


async def test_a_restore_brings_the_roles_that_the_cluster_lacks(tmp_path):
    repository = Repository(str(tmp_path))
    async with LocalCluster() as cluster:
        await fill(cluster.client)
        taken = await take_backup(cluster.client.cluster, repository)
    async with LocalCluster() as elsewhere:
        new, own = elsewhere.client.cluster, {"boss": Role(True, BOSS)}
        await new.call_master(RestoreRoles(own))
        await restore_all(new, repository, taken.id, with_grants=False)
        assert await read_policy(new) == Policy({}, own)
        await restore_all(new, repository, taken.id)
        assert await read_policy(new) == Policy(GRANTS, ROLES | own)


async def test_a_restore_does_not_revive_the_password_of_a_role_that_was_shut_out():
    async with LocalCluster() as cluster:
        await cluster.client.set_right("ann", "/", Right.ADMIN)
        await cluster.client.cluster.call_master(RestoreRoles(dict.fromkeys(["ann", "bob"], Role(False, ANN))))
        assert (await read_policy(cluster.client.cluster)).roles == {"ann": Role(True, ""), "bob": Role(False, ANN)}
