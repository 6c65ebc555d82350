import asyncio
import inspect
import socket
import subprocess
import sys

import pytest

import hypercell
from hypercell import Code, HypercellError, Result


def test_statements_give_results(db, tmp_path):
    assert db.execute("CREATE TABLE t (f);\n") == Result()
    assert db.execute("INSERT INTO t VALUES ('a', 'f:q', 'x;'), ('b', 'f', 'é')").written == 2
    cells = db.execute(b"SELECT * FROM t")
    assert [(cell.row, cell.column, cell.value) for cell in cells] == [(b"a", "f:q", b"x;"), (b"b", "f", b"\xc3\xa9")]
    assert cells.cells == list(db.table("t").cells())
    assert db.execute("SHOW CREATE TABLE t").lines == ["CREATE TABLE t (", "  f,", "  ACCESS GROUP default (f)", ");"]
    db.execute(f"DUMP TABLE t INTO FILE '{tmp_path}/t.tsv'")
    assert db.execute(f"LOAD DATA INFILE '{tmp_path}/t.tsv' INTO TABLE t").written == 2
    for statement, words in [("SELECT * FORM t", "expected FROM"), ("USE sys", "open the namespace")]:
        with pytest.raises(HypercellError, match=words):
            db.execute(statement)


def test_no_name_leads_out_of_a_namespace(db):
    inner = db.namespace("inner", create=True)
    assert db.namespace("/inner", create=True).path == inner.path == f"{db.path}/inner"
    inner.execute("CREATE TABLE t (f)")
    assert (db.namespaces(), db.tables(), inner.tables()) == (["inner"], [], ["t"])
    assert db.table("inner/t").path == inner.table("/t").path
    for call in (lambda: inner.namespace(".."), lambda: inner.namespace("/sys")):
        with pytest.raises(HypercellError, match=f"there is no namespace {inner.path}/"):
            call()
    with pytest.raises(HypercellError, match="is the name of a table"):
        inner.namespace("t", create=True)
    with pytest.raises(HypercellError) as caught:
        db.table("t")
    assert caught.value.code is Code.TABLE_NOT_FOUND


def test_connecting_says_what_is_wrong(cluster, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for arguments, kind, words in [
            ({}, TypeError, "either dir or hyperspace"),
            ({"dir": tmp_path, "hyperspace": "x"}, TypeError, "either dir or hyperspace"),
            ({"dir": tmp_path}, HypercellError, "no cluster is running .* start one with `hypercell up"),
            ({"hyperspace": 15861}, TypeError, "hyperspace must be a str"),
            ({"hyperspace": f"127.0.0.1:{unused.getsockname()[1]}", "timeout": 0.2}, HypercellError, "no answer from"),
            ({"dir": cluster.dir, "namespace": "absent"}, HypercellError, "there is no namespace /absent"),
            ({"dir": cluster.dir, "timeout": 0}, HypercellError, "timeout' must be a number of at least"),
        ]:
            with pytest.raises(kind, match=words):
                hypercell.connect(**arguments)


async def test_the_asyncio_twin(cluster, namespace):
    async with hypercell.connect_async(dir=cluster.dir, namespace=namespace) as db:
        await db.execute("CREATE TABLE t (f, n COUNTER)")
        table = await db.table("t")
        await asyncio.gather(*(table.put(f"r{n}", {"f": str(n)}) for n in range(3)))
        assert sorted(await asyncio.gather(*(table.increment("sum", "n") for _ in range(5)))) == [1, 2, 3, 4, 5]
        assert await table.check_and_put("r0", "f", "0", {"f": "new"})
        await table.delete("r1")
        assert [row async for row, _ in table.scan(reverse=True)] == [b"sum", b"r2", b"r0"]
        assert [cell.value async for cell in table.cells(prefix="r0")] == [b"new", b"0"]
        assert await table.get_many(["r1", "r2"]) == [{}, await table.get("r2", "f")] == [{}, {"f": b"2"}]
        with pytest.raises(HypercellError, match="another event loop"):
            await asyncio.to_thread(asyncio.run, table.get("r0"))
    with pytest.raises(HypercellError, match="the connection is closed"):
        await table.get("r0")
    again = await hypercell.connect_async(hyperspace=cluster.hyperspace)
    assert namespace[1:] in await again.namespaces()
    await again.close()


@pytest.mark.parametrize("name", ["Database", "Table", "Batch"])
def test_the_twins_take_the_same_arguments(name):
    def methods(kind):
        members = inspect.getmembers(kind, inspect.isfunction)
        return {name: inspect.signature(method).parameters for name, method in members if name[0] != "_"}

    assert methods(getattr(hypercell, name)) == methods(getattr(hypercell, f"Async{name}")) != {}
    assert inspect.signature(hypercell.connect).parameters == inspect.signature(hypercell.connect_async).parameters


def test_the_package_loads_its_names_only_when_they_are_used():
    program = """if True:
        import sys, hypercell
        assert not {"asyncio", "msgspec", "hypercell.model.errors"} & set(sys.modules)
        from hypercell import *
        assert all(globals()[name].__name__ == name for name in hypercell.__all__ if name != "UNSET")
        assert UNSET.name == "UNSET"
        assert not {"pyarrow", "lark"} & set(sys.modules)
        assert not hasattr(hypercell, "Client")
    """
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
