"""Every fuzzer, by name."""

from tests.fuzz import (
    blocks,
    calls,
    cells,
    cellstore,
    cql,
    cql_frames,
    cql_requests,
    hql,
    loading,
    logs,
    thrift,
    zookeeper,
)

FUZZERS = {
    name: fuzzer
    for module in (
        thrift,
        calls,
        cells,
        cellstore,
        blocks,
        logs,
        zookeeper,
        loading,
        hql,
        cql,
        cql_frames,
        cql_requests,
    )
    for name, fuzzer in module.FUZZERS.items()
}
