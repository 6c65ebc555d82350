"""A standalone HBase and its Thrift 2 server, on loopback."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from xml.etree import ElementTree

import thriftpy2
from thriftpy2.rpc import make_client
from thriftpy2.transport import TFramedTransportFactory

from benchmarks.suite.jvm import LOG, java
from benchmarks.suite.programs import RunFailed
from benchmarks.suite.system import MIDDLE_KEY
from hypercell.model.limits import MIB
from hypercell.rpc.address import split_address
from hypercell.service.roles import LOOPBACK
from hypercell.supervisor.ports import is_free, reserve
from tests.support.tools import TOOLS
from tests.support.waiting import PATIENCE

idl = thriftpy2.load(str(Path(__file__).with_suffix(".thrift")))

JARS = TOOLS / "hbase"
ROW_BLOOM_FILTER, LZ4, ROW_INDEX_V1 = 1, 4, 7
THRIFT_SERVER_TYPE = "threadpool"  # its default, which took less CPU for a call than hsha or threadedselector
THRIFT_HEAP = 256 * MIB
LEAST_HEAP = 1280 * MIB  # however small the block cache is; with half of it, a cold read took 25 ms of CPU
CACHE_SHARE = 0.4  # of the heap: what HBase gives the memstores by default, and again the block cache

# On Java 17, HBase and Netty need these for their direct buffers and unaligned reads.
OPENED = "java.io java.lang java.lang.reflect java.nio java.util jdk.internal.misc jdk.internal.ref sun.nio.ch"
JVM_FLAGS = [
    "-XX:G1HeapRegionSize=4m",  # or in so small a heap, each memstore chunk and large value is a humongous object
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
            admin.createTable(idl.Table(idl.TableName(table), [family]), [MIDDLE_KEY.encode()])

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
        master = _command(dir, "master.HMaster", heap, "start")
        pids = [stack.enter_context(java(dir, master, lambda: "completed initialization" in (dir / LOG).read_text()))]
        flags = [f"-{THRIFT_SERVER_TYPE}", "--bind", LOOPBACK, "--port", str(port), "--infoport", "-1", "start"]
        thrift = _command(dir, "thrift2.ThriftServer", THRIFT_HEAP, *flags)
        pids.append(stack.enter_context(java(dir, thrift, lambda: not is_free(port))))
        yield HBase(dir, port, pids)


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


def _command(dir: Path, main: str, heap: int, *arguments: str) -> list[str]:
    classes = f"{dir}:{JARS.absolute()}/*"
    return [*JVM_FLAGS, f"-Xmx{heap // MIB}m", "-cp", classes, f"org.apache.hadoop.hbase.{main}", *arguments]
