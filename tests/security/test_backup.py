"""Backups and checks under TLS are for the admin of the whole cluster."""

import pytest

from tests.support.cluster import hypercell

pytestmark = pytest.mark.long


def test_only_the_clusters_admin_may_back_up_and_check(secure, tmp_path):
    def run(user, command, *arguments):
        return hypercell(command, "--hyperspace", secure.hyperspace, "--cert", secure.certs[user].path, *arguments)

    for command in (["backup", tmp_path], ["check"]):
        refused = run("owner", *command)
        assert (refused.returncode, "admin" in refused.stderr) == (1, True), refused.stderr
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert "is whole" in run("root", "backup", tmp_path).stdout
    assert run("root", "check").stdout.endswith("no faults\n")
