import asyncio

import pytest

import hypercell
from hypercell import HypercellError


def test_writes_keep_their_order_across_sends(table):
    with table.batch() as batch:
        for number in range(25):
            batch.put("a", {"f:big": bytes([number]) * 2**20})
            batch.delete("z")
            batch.put("z", {f"f:{number}": "x"})
            batch.increment("count", "n", -2)
    assert dict(table.scan()) == {b"a": {"f:big": bytes([24]) * 2**20}, b"count": {"n": b"-50"}, b"z": {"f:24": b"x"}}


def test_a_block_that_raises_keeps_only_what_was_flushed(table):
    def load():
        with batch:
            batch.put("flushed", {"f": ""})
            batch.flush()
            batch.put("buffered", {"f": "x" * 2**21})
            batch.put("packed", {"f": ""})
            raise KeyError

    batch = table.batch()
    with pytest.raises(KeyError):
        load()
    with batch:
        batch.put("later", {"f": ""})
    assert [row for row, _ in table.scan()] == [b"flushed", b"later"]


def test_a_refused_call_adds_nothing_and_the_batch_goes_on(table):
    with table.batch() as batch:
        batch.put("a", {"f": "kept"})
        with pytest.raises(TypeError):
            batch.put("b", {"f": "half", "g": 1})
        with pytest.raises(HypercellError, match="unknown column family 'x'"):
            batch.delete("a", ["f", "x"])
        with pytest.raises(HypercellError, match="not a COUNTER"):
            batch.increment("a", "f")
        batch.put("c", {"f": "kept"})
    assert dict(table.scan()) == {b"a": {"f": b"kept"}, b"c": {"f": b"kept"}}


def test_a_family_that_is_added_meanwhile(cluster, db, table):
    with table.batch() as batch, hypercell.connect(dir=cluster.dir, namespace=db.path) as other:
        batch.put("r", {"f": "before"})
        other.execute("ALTER TABLE t ADD (h)")
        batch.put("r", {"f": "after", "h": "new"})
    assert table.get("r") == {"f": b"after", "h": b"new"}


def test_a_batch_that_lost_writes_never_reports_success(db, table):
    batch = table.batch().__enter__()
    batch.put("r", {"g": ""})
    db.execute("ALTER TABLE t DROP (g)")
    with pytest.raises(HypercellError, match="was dropped"):
        batch.flush()
    for call in (lambda: batch.put("r", {"f": ""}), lambda: batch.__exit__(None)):
        with pytest.raises(HypercellError, match="the batch has failed"):
            call()


def test_a_batch_outside_its_block_refuses_writes(table):
    with table.batch() as ended:
        pass
    for batch in (table.batch(), ended):
        with pytest.raises(HypercellError, match="only inside its `with` block"):
            batch.put("r", {"f": ""})


async def test_tasks_share_a_batch(cluster, db, table):
    async def load(name):
        for number in range(30):
            await batch.put(name, {"f": f"{number:<200000}"})
            await batch.increment("sum", "n")
            await asyncio.sleep(0)

    async with hypercell.connect_async(dir=cluster.dir, namespace=db.path) as twin:
        shared = await twin.table("t")
        async with shared.batch() as batch:
            await asyncio.gather(*map(load, "axz"))
    assert {row: [*map(int, cells.values())] for row, cells in table.scan()} == {
        b"a": [29],
        b"sum": [90],
        b"x": [29],
        b"z": [29],
    }
