import pytest
import uvloop

from hypercell.cluster_dir.state import read_state
from hypercell_idl.access import Right
from tests.support.cluster import RealCluster
from tests.support.secure import Certs, native

GRANTS = [
    ("reader", "/a", Right.READ),
    ("writer", "/a", Right.WRITE),
    ("owner", "/a", Right.ADMIN),
    ("deep", "/a/sub", Right.WRITE),
    ("other", "/ab", Right.ADMIN),
    ("root", "/", Right.ADMIN),
]
DATA = "".join(
    f"""CREATE NAMESPACE '{namespace}'; USE '{namespace}'; CREATE TABLE t (c, n COUNTER) SPLIT AT ('cut{number}');
    INSERT INTO t VALUES ('r', 'c', 'in {namespace}');"""
    for number, namespace in enumerate(["/a", "/a/sub", "/ab"])
)


class SecureCluster(RealCluster):
    certs = None

    def address(self, role):
        return read_state(self.dir).address_of(role)

    def native(self, user=None):
        return native(self.hyperspace, self.certs[user] if user else self.certs.service)


@pytest.fixture(scope="package")
def secure(tmp_path_factory):
    """Real processes with TLS. Their tables were made and filled before it was turned on."""
    directory = tmp_path_factory.mktemp("secure")
    cluster = SecureCluster(directory, "--monitor-port", "0", "--set", f"thrift.files_dir={directory / 'files'}")
    with cluster:
        assert cluster.hsh(DATA).returncode == 0
    cluster.certs = Certs(directory / "certs")

    async def grant():
        async with cluster.native() as client:
            for each in GRANTS:
                await client.set_right(*each)

    with cluster:
        uvloop.run(grant())
        yield cluster
