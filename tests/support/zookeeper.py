"""Real ZooKeeper on loopback, and fixtures that run a test against both it and hyperspace."""

import contextlib
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from hypercell.rpc.address import split_address
from hypercell.supervisor.ports import reserve
from tests.support.hyperspace import hyperspace_thread
from tests.support.waiting import eventually

JAR = Path("/usr/share/java/zookeeper.jar")
CLASS_PATH = ":".join(str(JAR.with_stem(name)) for name in ("zookeeper", "slf4j-simple", "netty-codec"))
JAVA_OPTIONS = [
    *("-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"),
    *("-Djava.net.preferIPv4Stack=true", "-Dzookeeper.jmx.log4j.disable=true"),
]
LONGEST_SESSION_SECONDS = 600  # as in hyperspace
# For tests that wait for a session to expire, or that need one never to. By default a session lasts from 4 to 40 s.
ANY_SESSION_TIMEOUT = {"tickTime": 100, "minSessionTimeout": 500, "maxSessionTimeout": LONGEST_SESSION_SECONDS * 1000}
MAX_CONNECTIONS = 60  # from one address: ZooKeeper's default
SETTINGS = {  # the times are those of ZooKeeper's sample configuration, and every limit has its default
    "tickTime": 2000,
    "initLimit": 10,
    "syncLimit": 5,
    "preAllocSize": 1024,  # KiB
    "admin.enableServer": "false",
    "4lw.commands.whitelist": "srvr",
    "clientPortAddress": "127.0.0.1",
}


class Node:
    def __init__(self, directory, number, address, more_settings):
        self.address = address
        self._log = directory / "log"
        directory.mkdir()
        (directory / "myid").write_text(f"{number}\n")
        settings = {**SETTINGS, **more_settings, "dataDir": directory, "clientPort": split_address(address)[1]}
        (directory / "zoo.cfg").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        main = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
        with self._log.open("wb") as log:
            command = ["java", *JAVA_OPTIONS, "-cp", CLASS_PATH, main, directory / "zoo.cfg"]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def mode(self):
        """Return "standalone", "leader" or "follower", or None while it serves no one."""
        assert self._process.poll() is None, f"ZooKeeper has exited:\n{self._log.read_text()[-2000:]}"
        with contextlib.suppress(OSError), socket.create_connection(split_address(self.address), 2) as link:
            link.sendall(b"srvr")
            with link.makefile() as lines:
                return next((line.split()[1] for line in lines if line.startswith("Mode:")), None)
        return None


class ZooKeeper:
    """A context manager: one standalone node, or an ensemble. It skips the test if ZooKeeper is absent."""

    def __init__(self, size=1, **settings):
        self.nodes = []  # those that live
        self._size = size
        self._settings = settings

    def __enter__(self):
        if not (JAR.exists() and shutil.which("java")):
            pytest.skip("ZooKeeper is not installed; it is in Debian's package `zookeeper`")
        with contextlib.ExitStack() as stack:
            self._start(stack)
            eventually(lambda: all(node.mode() for node in self.nodes))
            self._stack = stack.pop_all()
        self.hosts = ",".join(node.address for node in self.nodes)
        return self

    def __exit__(self, *_):
        self._stack.close()

    def leader(self):
        return eventually(lambda: next((node for node in self.nodes if node.mode() == "leader"), None))

    def kill(self, node):
        self.nodes.remove(node)
        node.kill()

    def _start(self, stack):
        def address():
            return stack.enter_context(reserve())

        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="zookeeper")))
        numbers = range(1, self._size + 1)
        peers = {f"server.{n}": f"{address()}:{split_address(address())[1]}" for n in numbers if self._size > 1}
        for number in numbers:
            self.nodes.append(Node(directory / str(number), number, address(), peers | self._settings))
            stack.callback(self.nodes[-1].kill)


@pytest.fixture(scope="session", params=["hyperspace", "zookeeper"])
def coordinator(request, tmp_path_factory):
    """The address of each kind of server in turn."""
    if request.param == "zookeeper":
        yield request.getfixturevalue("zookeeper")
    else:
        with hyperspace_thread(tmp_path_factory.mktemp("hyperspace")) as address:
            yield address


@pytest.fixture
def chroot():
    """A path that no other test uses, and that does not exist yet."""
    return f"/{uuid.uuid4()}"


def tls_settings(address, certs):
    """The settings of docs/security.md, for a secure port at this address."""
    host, port = split_address(address)
    return {
        "secureClientPort": port,
        "secureClientPortAddress": host,
        "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
        "ssl.keyStore.location": certs.service.path,
        "ssl.trustStore.location": certs.folder / "ca.pem",
        "ssl.clientAuth": "want",
    }
