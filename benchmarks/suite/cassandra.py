"""One node of Cassandra, on loopback. The tests' node is tuned to start quickly; this one is tuned to run quickly."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.suite.jvm import java
from benchmarks.suite.programs import RunFailed
from hypercell.model.limits import MIB
from hypercell.rpc.address import split_address
from hypercell.supervisor.ports import is_free, reserve
from tests.support.cassandra import JARS, JDK_PACKAGES, QUIET_LOG, node_settings

AS_SHIPPED = {"commitlog_sync": "periodic", "commitlog_sync_period": "10s"}
# A writer holds its thread until the sync, so the default of 32 threads would limit how many writes share one.
SYNCED = {"commitlog_sync": "batch", "concurrent_writes": 128, "concurrent_counter_writes": 128}
# The newer implementations, which the default settings leave off for the sake of upgrades.
FOR_NEW_CLUSTERS = {
    "storage_compatibility_mode": "NONE",
    "memtable": {"configurations": {"default": {"class_name": "TrieMemtable"}}},
    "memtable_allocation_type": "offheap_objects",
    "sstable": {"selected_format": "bti"},
    "default_compaction": {"class_name": "UnifiedCompactionStrategy", "parameters": {"scaling_parameters": "T4"}},
    "paxos_variant": "v2",
}
# With those of `node_settings`, so that a slow answer counts as slow, and not as a failure.
TIMEOUTS = {"cas_contention_timeout": "2m", "native_transport_timeout": "2m"}
JVM_FLAGS = [
    # The collector's settings are those of its jvm17-server.options.
    *("-XX:+ParallelRefProcEnabled", "-XX:MaxTenuringThreshold=1", "-XX:G1HeapRegionSize=16m"),
    *("-XX:G1RSetUpdatingPauseTimePercent=5", "-XX:MaxGCPauseMillis=300", "-XX:InitiatingHeapOccupancyPercent=70"),
    *("-XX:+PerfDisableSharedMem", "-Dio.netty.tryReflectionSetAccessible=true", "-Djava.security.manager=allow"),
    *("-Dcassandra-foreground=yes", "-Dcassandra.skip_wait_for_gossip_to_settle=0"),
    *(f"--add-opens={module}/{name}=ALL-UNNAMED" for module, names in JDK_PACKAGES.items() for name in names),
]


@dataclass
class Cassandra:
    cql_port: int
    pids: list[int]


@contextmanager
def node(dir: Path, memory: int, commit_log: dict[str, object] = AS_SHIPPED) -> Iterator[Cassandra]:
    """Memtables take a quarter of the heap and as much again outside it, so the heap is twice `memory`."""
    if not (agent := next(JARS.glob("jamm-*.jar"), None)):
        raise RunFailed("Cassandra is not installed; run .ci/install-bench")
    with reserve() as address, reserve() as gossip_address:
        port, heap = split_address(address)[1], 2 * memory // MIB
        settings = node_settings(address, gossip_address) | FOR_NEW_CLUSTERS | TIMEOUTS | commit_log
        (dir / "cassandra.yaml").write_text(json.dumps(settings))
        (dir / "logback.xml").write_text(QUIET_LOG)
        arguments = [
            *(*JVM_FLAGS, f"-Xms{heap}m", f"-Xmx{heap}m", f"-javaagent:{agent.absolute()}"),
            *(f"-Dcassandra.config={(dir / 'cassandra.yaml').as_uri()}", f"-Dcassandra.storagedir={dir}"),
            f"-Dlogback.configurationFile={dir / 'logback.xml'}",
            *("-cp", f"{JARS.absolute()}/*", "org.apache.cassandra.service.CassandraDaemon"),
        ]
        with java(dir, arguments, lambda: not is_free(port)) as pid:
            yield Cassandra(port, [pid])
