"""A cluster directory in version 1 of every format, which make_cluster.py made and killed, still opens."""

import shutil
from pathlib import Path

import hypercell
from hypercell import Where
from hypercell.cluster_dir.state import read_state
from tests.support.cluster import RealCluster

V1 = Path(__file__).parent / "cluster-v1"

CELLS = [
    ("cells", "a:long", "zstd" * 200, 1),
    ("cells", "a:x", "third", 3),
    ("cells", "a:x", "second", 2),
    ("cells", "old", "second", 2),
    ("cells", "old", "third", 3),
    ("cells", "b:long", "lz4" * 200, 1),
    ("cells", "b:p", "p", 1),
    ("cells", "b:q", "q", 1),
]
BEFORE_THE_CHANGES = [
    *CELLS,
    ("counters", "n:added", "5", None),
    ("counters", "n:set", "100", None),
    *(
        (row, column, value, 1)
        for row in ("no column", "no family", "no row")
        for column, value in [("a:x", "first"), ("b:p", "p"), ("b:q", "q")]
    ),
    ("no version", "a:x", "second", 2),
    ("no version", "a:x", "first", 1),
    ("no version", "b:p", "p", 1),
    ("no version", "b:q", "q", 1),
]
AFTER_THE_CHANGES = [
    *CELLS,
    ("counters", "n:added", "-2", None),
    ("counters", "n:set", "42", None),
    ("no column", "a:x", "first", 1),
    ("no column", "b:q", "q", 1),
    ("no family", "a:x", "first", 1),
    ("no version", "a:x", "first", 1),
    ("no version", "b:p", "p", 1),
    ("no version", "b:q", "q", 1),
]
PREFIXES = ("both", "logged", "stored")


def cells_of(table):
    """A counter has the time at which the directory was made, so that is left out."""
    return [
        (cell.row.decode(), cell.column, cell.value.decode(), None if cell.column[0] == "n" else cell.timestamp)
        for cell in table.cells()
    ]


def under(prefixes, cells):
    return [(f"{prefix} {row}", *rest) for prefix in prefixes for row, *rest in cells]


def test_its_state_is_read():
    state = read_state(V1)
    assert [process.name for process in state.having("master", "rangeserver")] == ["master1", "rs1"]
    assert state.hyperspace == state.address_of("hyperspace")


def test_a_copy_starts_with_all_its_cells(tmp_path):
    copy = shutil.copytree(V1, tmp_path / "data")
    with RealCluster(copy, "--monitor-port", "0"), hypercell.connect(dir=copy) as db:
        table = db.table("t")
        for where, rows in [
            (Where("a:x", equals="third"), ["cells"]),
            (Where("b:p"), ["cells", "no version"]),
        ]:
            found = [row.decode() for row, _ in table.scan(where=where)]
            assert found == [f"{prefix} {row}" for prefix in PREFIXES for row in rows]
        assert cells_of(table) == under(PREFIXES, AFTER_THE_CHANGES)
        db.execute("CREATE TABLE clone FROM SNAPSHOT s")
        assert cells_of(db.table("clone")) == under(("both", "stored"), BEFORE_THE_CHANGES)
