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
    typed_loading,
    typed_rows,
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
        typed_loading,
        typed_rows,
    )
    for name, fuzzer in module.FUZZERS.items()
}
