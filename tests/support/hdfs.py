"""Real HDFS on loopback: two NameNodes and three DataNodes. `python -m tests.support.hdfs` runs it by hand."""

import os
import select
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.support.tools import TOOLS, find_program, run_by_hand, skip_without
from tests.support.waiting import eventually

ANSWER_SECONDS = 180
JARS = TOOLS / "hadoop"
NAMESERVICE = "minidfs-ns"
BLOCK_BYTES = 2**20
FOR_TESTS = {
    "dfs.blocksize": BLOCK_BYTES,  # so that small tests cross blocks
    "dfs.heartbeat.interval": 1,  # a lease recovery waits for one; the default is 3
    "dfs.namenode.stale.datanode.interval": 4000,  # and for this, if a node is silent; the default is 30000
    "ipc.client.connect.retry.interval": 100,  # and for ten of these, if a node is dead; the default is 1000
    "dfs.namenode.redundancy.considerLoad": "false",  # or a block may by chance get two replicas
}


class Hdfs:
    """A context manager. A process reaches `url` once `env` is added to its environment.

    `victim` is the DataNode that has a process of its own. With `settings={}`, all run with Hadoop's defaults.
    """

    def __init__(self, dir, settings=FOR_TESTS):
        self.dir = Path(dir)
        self.url = f"hdfs://{NAMESERVICE}"
        jars = [str(jar) for jar in sorted(JARS.glob("*.jar")) if "minicluster" not in jar.name]
        self.env = {"HADOOP_CONF_DIR": str(self.dir / "conf"), "CLASSPATH": os.pathsep.join(jars)}
        self._settings = settings

    def __enter__(self):
        pytest.importorskip("jpype", reason="the extra `hdfs` is not installed")
        if not any(JARS.glob("hadoop-client-minicluster-*.jar")):
            skip_without("hadoop-client-minicluster")
        source = Path(__file__).with_name("Hdfs.java")
        compiler = [find_program("javac"), "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", JARS / "*"]
        subprocess.run([*compiler, "-d", self.dir, source], check=True, capture_output=True)
        with ExitStack() as started:
            self._cluster = _Jvm(self.dir, "cluster", {**self._settings, "hdfs.minidfs.basedir": self.dir / "data"})
            started.callback(self._cluster.kill)
            self.process, self.ask = self._cluster.process, self._cluster.ask
            self._name_nodes = {
                "dfs.nameservices": NAMESERVICE,
                f"dfs.ha.namenodes.{NAMESERVICE}": "nn1,nn2",
                f"dfs.namenode.rpc-address.{NAMESERVICE}.nn1": f"127.0.0.1:{self.ask('active port')}",
                f"dfs.namenode.rpc-address.{NAMESERVICE}.nn2": f"127.0.0.1:{self.ask('standby port')}",
            }
            self._write_client_settings()
            self.start_victim()
            started.pop_all()
        return self

    def __exit__(self, *_):
        self.victim.kill()
        self._cluster.kill()

    @property
    def active_url(self):
        return f"hdfs://127.0.0.1:{self.ask('active port')}"

    def start_victim(self):
        addresses = {f"dfs.datanode.{kind}address": "127.0.0.1:0" for kind in ("", "ipc.", "http.")}
        own = {"dfs.datanode.data.dir": self.dir / "victim", "dfs.datanode.hostname": "127.0.0.1", **addresses}
        self.victim = _Jvm(self.dir, "datanode", {**self._settings, **self._name_nodes, **own})
        try:
            eventually(lambda: self.victim.ask("registered"), ANSWER_SECONDS)
        except BaseException:
            self.victim.kill()
            raise

    @contextmanager
    def victim_killed(self):
        self.victim.kill()
        try:
            yield
        finally:
            self.start_victim()

    @contextmanager
    def victim_frozen(self):
        self.victim.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.victim.process.send_signal(signal.SIGCONT)

    @contextmanager
    def between(self, command, undo):
        self.ask(command)
        try:
            yield
        finally:
            self.ask(undo)

    def _write_client_settings(self):
        """Block size and replication are left out: the client must take them from the NameNode."""
        provider = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        settings = {**self._name_nodes, f"dfs.client.failover.proxy.provider.{NAMESERVICE}": provider}
        settings |= {name: value for name, value in self._settings.items() if ".stale." in name}
        properties = (
            f"<property><name>{name}</name><value>{value}</value></property>" for name, value in settings.items()
        )
        (folder := self.dir / "conf").mkdir()
        (folder / "hdfs-site.xml").write_text(f"<configuration>{''.join(properties)}</configuration>")
        (folder / "simplelogger.properties").write_text("org.slf4j.simpleLogger.defaultLogLevel=error")


@contextmanager
def acting_as(user):
    """Have this process's new clients act as another user. Hadoop reads HADOOP_USER_NAME only once."""
    from hypercell.storage.hdfs.jvm import java_class

    users = java_class("org.apache.hadoop.security.UserGroupInformation")
    earlier = users.getLoginUser()
    users.setLoginUser(users.createRemoteUser(user))
    try:
        yield
    finally:
        users.setLoginUser(earlier)


class _Jvm:
    def __init__(self, dir, role, settings):
        self._log = dir / f"{role}.log"
        java = [find_program("java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{dir}:{JARS}/*"]
        command = [*java, "Hdfs", role, *(f"{name}={value}" for name, value in settings.items())]
        with open(self._log, "ab") as log:
            self.process = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )

    def ask(self, command):
        """Hdfs.java lists the commands."""
        self.process.stdin.write(f"{command}\n".encode())
        output = self.process.stdout
        while select.select([output], [], [], ANSWER_SECONDS)[0] and (line := output.readline()):
            if line.strip().isdigit():
                return int(line)
        raise AssertionError(f"HDFS does not answer:\n{self._log.read_text()[-3000:]}")

    def kill(self):
        with self.process:
            self.process.kill()


if __name__ == "__main__":
    run_by_hand(Hdfs)
