"""A real NameNode and DataNode on loopback. `python -m tests.support.hdfs` runs them by hand."""

import select
import subprocess
from pathlib import Path

import pytest

from tests.support.tools import TOOLS, find_program, run_by_hand, skip_without

START_SECONDS = 180
HEARTBEAT_SECONDS = 1  # a lease recovery waits for one; Hadoop's default is 3


class Hdfs:
    """A context manager. A process reaches `url` once `env` is added to its environment."""

    def __init__(self, dir):
        self.dir = Path(dir)
        self.env = {"HADOOP_CONF_DIR": str(self.dir)}  # which has no settings, unlike the machine's own

    def __enter__(self):
        pytest.importorskip("hdfs_native", reason="the extra `hdfs` is not installed")
        if not any((TOOLS / "hadoop").glob("hadoop-client-minicluster-*.jar")):
            skip_without("hadoop-client-minicluster")
        java = [find_program("java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", TOOLS / "hadoop" / "*"]
        command = [*java, Path(__file__).with_name("Hdfs.java"), self.dir / "data", str(HEARTBEAT_SECONDS)]
        with open(self.dir / "hdfs.log", "ab") as log:
            self.process = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        try:
            self.url = f"hdfs://127.0.0.1:{self._read_number()}"
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()

    def disk_syncs(self):
        """Return how often the DataNode has synced a block to its disk."""
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        return self._read_number()

    def _read_number(self):
        while select.select([self.process.stdout], [], [], START_SECONDS)[0] and (
            line := self.process.stdout.readline()
        ):
            if line.strip().isdigit():
                return int(line)
        raise AssertionError(f"HDFS does not answer:\n{(self.dir / 'hdfs.log').read_text()[-3000:]}")


if __name__ == "__main__":
    run_by_hand(Hdfs)
