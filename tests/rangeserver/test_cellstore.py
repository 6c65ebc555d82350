import asyncio
import struct
from pathlib import Path

import pyarrow as pa
import pytest
from msgspec.structs import replace

from hypercell.model.errors import Code
from hypercell.model.ranges import StoreFile
from hypercell.model.scanspec import RowInterval
from hypercell_idl.rangeserver import Compaction
from hypercell_rangeserver.engine.memory import Memory
from hypercell_rangeserver.engine.store import arrow, format
from hypercell_rangeserver.engine.store.cellstore import CellStore
from hypercell_rangeserver.engine.store.feeder import Feeder
from tests.support.crashfs import CrashFs
from tests.support.local import LocalCluster, put, schema_of, values
from tests.support.storage import DirectStorage, fails_with, write_file

GOLDEN = {version: Path(__file__).parent / "golden" / f"v{version}.arrow" for version in (1, 2)}
CELLS = [(b"row%d" % number, b"f", b"q", b"value %d" % number, 1000 + number) for number in range(6)]


async def stored(**group):
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of({"blocksize": 100, **group}, f={}))
        await put(table, *CELLS)
        await table.compact(Compaction.MINOR)
        (path,) = cluster.files("tables")
        return bytes(cluster.fs.contents(path))


async def open_store(data, index_offset):
    storage = DirectStorage.over(CrashFs())
    await write_file(storage, "tables/store", data)
    store = CellStore(StoreFile("tables/store", len(data), index_offset, 0, 0, 0, 0, 0), False, storage, Memory(10**6))
    await store.load()
    return store


async def rows_of(store):
    feeder, rows = Feeder(0), []
    for number in range(store.index.count):
        (block,) = (await feeder.fetch(store, number)).decode()
        rows += block.row_sizes()
    return rows


@pytest.mark.parametrize("compressor", ["none", "snappy", "zstd", "zlib --best"])
async def test_pyarrow_opens_a_cell_store_as_it_is(compressor):
    reader = pa.ipc.open_file(await stored(compressor=compressor))
    assert reader.num_record_batches == 2
    cells = reader.read_all().select(["row", "family", "qualifier", "value", "timestamp"]).to_pylist()
    assert [tuple(cell.values()) for cell in cells] == [(row, 1, *rest) for row, _, *rest in CELLS]


@pytest.mark.parametrize("version", GOLDEN)
async def test_the_format_is_pinned(version):
    data = GOLDEN[version].read_bytes()
    assert format.MAGIC + struct.pack("<I", version) in data
    store = await open_store(data, data.index(format.MAGIC))
    assert await rows_of(store) == [row for row, *_ in CELLS]
    assert [store.index.may_hold(row, [1]) for row in (b"row0", b"row5", b"row", b"row30")] == [
        True,
        True,
        False,
        False,
    ]

    fresh = await stored()
    ours, pinned = (format.decode_tail("", each[each.index(format.MAGIC) :]) for each in (fresh, data))
    assert replace(ours, extents=b"") == replace(pinned, extents=b"")
    assert pa.ipc.open_file(fresh).read_all() == pa.ipc.open_file(data).read_all()


@pytest.mark.parametrize("version", GOLDEN)
async def test_damage_to_any_byte_that_is_read_is_an_error_that_names_the_file(version):
    data = GOLDEN[version].read_bytes()
    index_offset = data.index(format.MAGIC)
    for at in [
        *range(len(arrow.FILE_START), index_offset - len(arrow.END_OF_STREAM)),
        *range(index_offset, len(data)),
    ]:
        with fails_with(Code.BAD_FORMAT, "tables/store is damaged"):
            await rows_of(await open_store(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], index_offset))


async def only_range_tombstones():
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, *CELLS)
        await table.compact(Compaction.MINOR)
        await table.delete_rows([RowInterval(b"a", False, b"b", True), RowInterval.prefix(b"row1")])
        await table.compact(Compaction.MINOR)
        return bytes(cluster.fs.contents(cluster.ranges()[0].tree.record.files["default"][-1].path))


async def test_a_store_with_only_range_tombstones_is_pinned():
    for data in (GOLDEN[2].with_name("v2-range-tombstones.arrow").read_bytes(), await only_range_tombstones()):
        store = await open_store(data, data.index(format.MAGIC))
        assert store.range_tombstones.edges == [b"a\0", b"b\0", b"row1", b"row2"]
        assert await rows_of(store) == pa.ipc.open_file(data).read_all().to_pylist() == []


async def test_reads_that_open_a_store_at_once_leave_no_reader_open(monkeypatch):
    data = GOLDEN[format.VERSION].read_bytes()
    store = await open_store(data, data.index(format.MAGIC))
    unclosed, open_file = set(), store._storage.open

    async def noting_open(path):
        reader = await open_file(path)
        unclosed.add(reader)
        reader.close = lambda: unclosed.remove(reader)
        return reader

    monkeypatch.setattr(store._storage, "open", noting_open)
    store.reopen()
    assert await asyncio.gather(*(store.read(0, 6) for _ in range(3))) == [b"ARROW1"] * 3
    store.close()
    assert not unclosed


@pytest.mark.parametrize("version", GOLDEN)
def test_any_other_version_in_a_files_header_is_damage(version):
    data = GOLDEN[version].read_bytes()
    tail = data[data.index(format.MAGIC) :]
    for at in range(len(format.MAGIC), len(format.MAGIC) + 4):
        for byte in set(range(256)) - {tail[at]}:
            with fails_with(Code.BAD_FORMAT, "tables/store is damaged"):
                format.decode_tail("tables/store", tail[:at] + bytes([byte]) + tail[at + 1 :])


async def test_a_newer_version_is_refused_by_name(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(format, "VERSION", newer := format.VERSION + 1)
        data = await stored()
    with fails_with(Code.SERIALIZATION_VERSION_MISMATCH, f"tables/store has format version {newer}"):
        await open_store(data, data.index(format.MAGIC))


@pytest.mark.parametrize("harm", ["block", "index", "missing"])
async def test_a_damaged_store_fails_only_what_reads_it(harm):
    async with LocalCluster() as cluster:
        table, other = await cluster.create(schema_of(f={})), await cluster.create(schema_of(f={}), "/other")
        await put(table, *CELLS)
        await table.compact(Compaction.MINOR)
        ((file,),) = (range.tree.record.files["default"] for range in cluster.ranges() if range.tree.record.paths)
        if harm == "missing":
            await cluster["rs1"].storage.delete([file.path])
        else:
            cluster.fs.damage(file.path, file.index_offset + (-50 if harm == "block" else 50))

        for failing in (values(table), table.get_row(b"row1"), table.compact(Compaction.MAJOR)):
            with fails_with(Code.BAD_FORMAT, file.path):
                await failing
        await put(table, (b"new", b"f"))
        await put(other, (b"k", b"f"))
        assert await values(other) == [(b"k", b"")]
        assert any(file.path in record.paths for record in await cluster.range_records())
