"""One pass through every service and every library that Hypercell requires.

CI also runs it on installed packages, at the lowest allowed versions and on the newest Python. So it needs no extra.
"""

import random
import re
import ssl
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import pyarrow as pa
import pytest

import hypercell
from tests.support import secure
from tests.support.cluster import RealCluster
from tests.support.cluster import hypercell as command
from tests.support.thrift import Entry, encoded, stored
from tests.support.waiting import PATIENCE, eventually

CODECS = ["none", "snappy", "zstd"]

pytestmark = pytest.mark.long


def hql(cluster, statements):
    outcome = cluster.hsh(statements, "--batch")
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    return outcome.stdout.decode()


def output(*arguments):
    outcome = command(*arguments)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    return outcome.stdout


def fetch(cluster, context, path):
    url = f"{'https' if context else 'http'}://{cluster.process('monitor')['address']}{path}"
    with build_opener(ProxyHandler({}), HTTPSHandler(context=context)).open(url, timeout=PATIENCE) as reply:
        return reply.read()


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_what_each_client_wrote_is_read_after_a_compaction_and_kill_9(tmp_path, tls):
    directory, context, rng = tmp_path / "data", None, random.Random(1)
    if tls:
        output("certs", "--dir", directory)
        context = ssl.create_default_context(cafile=directory / "certs" / "ca.pem")
        context.load_cert_chain(directory / "certs" / "hypercell-service.pem")
    written = {}

    def thrift():
        return secure.thrift(f"127.0.0.1:{cluster.thrift_port}", context)

    def write(batch):
        """A small and a large value through each client."""
        keys = [f"{client}{batch}{size}" for client in ("hsh", "python", "thrift") for size in "SL"]
        cells = {key: rng.randbytes(50 if key.endswith("S") else 100_000).hex() for key in keys}
        written.update({key.encode(): value.encode() for key, value in cells.items()})
        inserted = ", ".join(f"('{key}', 'f:q', '{cells[key]}')" for key in keys[:2])
        hql(cluster, "".join(f"INSERT INTO t_{codec} VALUES {inserted};" for codec in CODECS))
        with hypercell.connect(dir=directory) as db, thrift() as client:
            for name in (f"t_{codec}" for codec in CODECS):
                db.table(name).put(keys[2], {"f:q": cells[keys[2]]})
                db.table(name).load_arrow(pa.table({"key": [keys[3]], "f:q": [cells[keys[3]]]}), key="key")
                entries = [Entry(key.encode(), b"f", b"q", cells[key].encode()) for key in keys[4:]]
                client.set_cells(client.namespace_open("/"), name, encoded("", entries))

    with RealCluster(directory, "--monitor-port", "0") as cluster:
        hql(cluster, "".join(f"CREATE TABLE t_{codec} (f) COMPRESSOR '{codec}';" for codec in CODECS))
        write(1)
        hql(cluster, "".join(f"COMPACT TABLE t_{codec};" for codec in CODECS))
        write(2)
        cluster.kill_all()
        cluster.up()

        expected = sorted(written.items())
        with hypercell.connect(dir=directory) as db, thrift() as client:
            for name in (f"t_{codec}" for codec in CODECS):
                assert [(cell.row, cell.value) for cell in stored(client, client.namespace_open("/"), name)] == expected
                assert db.table(name).get("hsh2L") == {"f:q": written[b"hsh2L"]}
                assert db.table(name).to_arrow().num_rows == len(expected)
        found = hql(cluster, "SELECT * FROM t_zstd WHERE ROW REGEXP '^py.*1S$' AND TIMESTAMP > 'Jan 1 2001 00:00 UTC';")
        assert found == f"python1S\tf:q\t{written[b'python1S'].decode()}\n"
        assert output("check", "--dir", directory).endswith("no faults\n")
        assert "3 tables" in output("backup", "--dir", directory, tmp_path / "backups")
        assert "is sound" in output("backups", "verify", tmp_path / "backups")

        files = re.findall(r'"(/static/[^"]+)"', fetch(cluster, context, "/").decode())
        assert files
        assert all(fetch(cluster, context, path) for path in files)
        eventually(lambda: b"t_zstd" in fetch(cluster, context, "/metrics"))
