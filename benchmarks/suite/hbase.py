"""A standalone HBase and its Thrift 2 server, on loopback."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from xml.etree import ElementTree

import thriftpy2
from thriftpy2.rpc import make_client
from thriftpy2.transport import TFramedTransportFactory

from benchmarks.suite.programs import RunFailed
from hypercell.model.limits import MIB
from hypercell.rpc.address import split_address
from hypercell.service.roles import LOOPBACK
from hypercell.supervisor.ports import is_free, reserve
from tests.support.tools import TOOLS
from tests.support.waiting import PATIENCE, eventually

idl = thriftpy2.load(str(Path(__file__).with_suffix(".thrift")))

JARS = TOOLS / "hbase"
ROW_BLOOM_FILTER, LZ4, ROW_INDEX_V1 = 1, 4, 7
SPLIT_KEYS = [b"useri"]
THRIFT_SERVER_TYPE = "threadpool"  # its default, which took less CPU for a call than hsha or threadedselector
THRIFT_HEAP = 256 * MIB
LEAST_HEAP = 1280 * MIB  # however small the block cache is; with half of it, a cold read took 25 ms of CPU
CACHE_SHARE = 0.4  # of the heap: what HBase gives the memstores by default, and again the block cache

# On Java 17, HBase and Netty need these for their direct buffers and unaligned reads.
OPENED = "java.io java.lang java.lang.reflect java.nio java.util jdk.internal.misc jdk.internal.ref sun.nio.ch"
JVM_FLAGS = [
    "-XX:+UseG1GC",
    "-XX:G1HeapRegionSize=4m",  # or in so small a heap, each memstore chunk and large value is a humongous object
    "-XX:-UseDynamicNumberOfCompilerThreads",  # so that none ends, and takes the count of its CPU time with it
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true",
    "--add-modules=jdk.unsupported",
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED.split()),
]
LOGGING = """\
log4j.rootLogger=WARN,console
log4j.logger.org.apache.hadoop.hbase.master.HMaster=INFO
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d %p %c{1}: %m%n
"""


class HBase:
    dialect = "hbase"

    def __init__(self, dir: Path, port: int, pids: list[int]) -> None:
        self.port = port
        self.pids = pids
        self._tables = dir / "root" / "data" / "default"

    def create(self, table: str, *, counters: bool = False) -> None:
        family = idl.Family(b"f", ROW_BLOOM_FILTER, LZ4, ROW_INDEX_V1, max_versions=1)
        with self._admin() as admin:
            admin.createTable(idl.Table(idl.TableName(table), [family]), SPLIT_KEYS)

    def drop(self, table: str) -> None:
        with self._admin() as admin:
            admin.disableTable(idl.TableName(table))
            admin.deleteTable(idl.TableName(table))

    def flush(self, table: str) -> None:
        """Thrift has no call for this, but a region flushes as it closes."""
        with self._admin() as admin:
            admin.disableTable(idl.TableName(table))
            admin.enableTable(idl.TableName(table))

    def stored_bytes(self, table: str) -> int:
        return sum(file.stat().st_size for file in (self._tables / table).glob("*/f/*"))

    def _admin(self) -> closing:
        """A new connection each time, since the server closes one that is idle."""
        transport = TFramedTransportFactory()
        return closing(make_client(idl.Admin, LOOPBACK, self.port, trans_factory=transport, timeout=1000 * PATIENCE))


@contextmanager
def standalone(dir: Path, memory: int) -> Iterator[HBase]:
    """`memory` is for the memstores and the block cache together. If it is very small, the block cache has it all."""
    if not JARS.is_dir():
        raise RunFailed("HBase is not installed; run .ci/install-bench")
    heap = max(LEAST_HEAP, int(memory / (2 * CACHE_SHARE)))
    with ExitStack() as stack:
        zookeeper, port = (split_address(stack.enter_context(reserve()))[1] for _ in range(2))
        _configure(dir, _settings(dir, zookeeper, min(CACHE_SHARE, memory / heap)))
        master = stack.enter_context(_java(dir, "master.HMaster", heap, "start"))
        _await(master, lambda: "completed initialization" in (dir / "hbase.log").read_text(), dir)
        flags = [f"-{THRIFT_SERVER_TYPE}", "--bind", LOOPBACK, "--port", str(port), "--infoport", "-1", "start"]
        thrift = stack.enter_context(_java(dir, "thrift2.ThriftServer", THRIFT_HEAP, *flags))
        _await(thrift, lambda: not is_free(port), dir)
        yield HBase(dir, port, [master.pid, thrift.pid])


def _settings(dir: Path, zookeeper: int, block_cache_share: float) -> dict[str, object]:
    return {
        "hbase.tmp.dir": dir / "tmp",
        "hbase.rootdir": (dir / "root").as_uri(),
        "hbase.unsafe.stream.capability.enforce": "false",  # or it refuses a local disk, which it cannot sync
        "hfile.block.cache.size": block_cache_share,
        "hbase.hstore.blockingStoreFiles": 100,  # so that a load does not wait for compactions
        "hbase.io.compress.lz4.codec": "org.apache.hadoop.hbase.io.compress.lz4.Lz4Codec",
        "hbase.regionserver.thrift.framed": "true",
        "hbase.regionserver.thrift.framed.max_frame_size_in_mb": 16,
        "hbase.thrift.minWorkerThreads": 80,  # it adds none until its queue is full, and a client holds one
        "hbase.client.pause": 20,  # ms; how soon a writer tries again after a full memstore has refused it
        "hbase.client.retries.number": 100,
        "hbase.zookeeper.quorum": LOOPBACK,
        "hbase.zookeeper.property.clientPort": zookeeper,
        "hbase.zookeeper.property.clientPortAddress": LOOPBACK,
        "hbase.master.hostname": "localhost",
        "hbase.unsafe.regionserver.hostname": "localhost",
        **{f"hbase.{role}.ipc.address": LOOPBACK for role in ("master", "regionserver")},
        **{f"hbase.{role}.port": 0 for role in ("master", "regionserver")},
        **{f"hbase.{role}.info.port": -1 for role in ("master", "regionserver", "thrift")},
    }


def _configure(dir: Path, settings: dict[str, object]) -> None:
    site = ElementTree.Element("configuration")
    for name, value in settings.items():
        entry = ElementTree.SubElement(site, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = str(value)
    ElementTree.ElementTree(site).write(dir / "hbase-site.xml")
    (dir / "log4j.properties").write_text(LOGGING)


@contextmanager
def _java(dir: Path, main: str, heap: int, *arguments: str) -> Iterator[subprocess.Popen]:
    flags = [*JVM_FLAGS, f"-Xmx{heap // MIB}m", f"-Djava.io.tmpdir={dir}", "-cp", f"{dir}:{JARS.absolute()}/*"]
    with open(dir / "hbase.log", "ab") as log:
        command = ["java", *flags, f"org.apache.hadoop.hbase.{main}", *arguments]
        process = subprocess.Popen(command, cwd=dir, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def _await(process: subprocess.Popen, is_ready: Callable[[], bool], dir: Path) -> None:
    eventually(lambda: process.poll() is not None or is_ready(), PATIENCE)
    if process.poll() is not None:
        raise RunFailed(f"HBase did not start:\n{(dir / 'hbase.log').read_text()[-4000:]}")
