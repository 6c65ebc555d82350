import pytest
import uvloop
from cassandra.cluster import Cluster

from hypercell.cluster_dir.state import read_state
from hypercell_idl.access import Right
from tests.cql.oracle import REPLICATION
from tests.support.cluster import RealCluster
from tests.support.secure import Certs, native
from tests.support.waiting import PATIENCE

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

    def driver(self, credentials, **options):
        """By default, the driver gives up on a gateway that stalls for two seconds."""
        timeouts = {"connect_timeout": PATIENCE, "control_connection_timeout": PATIENCE}
        return Cluster(port=self.cql_port, ssl_context=self.certs.context(credentials), **timeouts, **options)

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


@pytest.fixture(scope="module")
def with_keyspaces(secure):
    """A superuser's session, with the keyspaces `sales` and `wages`. Other tests list the names, so these go again."""
    with secure.driver(secure.certs["root"], schema_metadata_enabled=False) as driver:
        session = driver.connect()
        session.default_timeout = PATIENCE
        for keyspace in ("sales", "wages"):
            session.execute(f"CREATE KEYSPACE {keyspace} WITH {REPLICATION}")
            session.execute(f"CREATE TABLE {keyspace}.t (p int PRIMARY KEY)")
            session.execute(f"INSERT INTO {keyspace}.t (p) VALUES (1)")
        yield session
        for keyspace in ("sales", "wages"):
            session.execute(f"DROP KEYSPACE {keyspace}")


@pytest.fixture
def root(with_keyspaces):
    """The same, which drops the roles that the test made."""
    session = with_keyspaces
    before = {row.role for row in session.execute("LIST ROLES")}
    yield session
    for name in {row.role for row in session.execute("LIST ROLES")} - before:
        session.execute(f"DROP ROLE '{name}'")
