"""Every fuzzer, by name."""

from tests.fuzz import blocks, calls, cells, cellstore, hql, loading, logs, thrift, zookeeper

FUZZERS = {
    name: fuzzer
    for module in (thrift, calls, cells, cellstore, blocks, logs, zookeeper, loading, hql)
    for name, fuzzer in module.FUZZERS.items()
}
