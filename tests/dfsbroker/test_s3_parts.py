"""The parts of the S3 backend that need no store."""

import errno
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from hypercell.model.errors import Code, Corrupt
from hypercell_dfsbroker.s3 import pieces
from hypercell_dfsbroker.s3.cache import BLOCK_BYTES, DiskCache
from hypercell_dfsbroker.s3.pieces import PieceWriter
from tests.support.storage import fails_with
from tests.support.waiting import eventually

GOLDEN = Path(__file__).with_name("piece.v1.bin")


def test_the_bytes_of_a_piece_are_pinned():
    writer = PieceWriter(1, [])
    objects = [writer.add(memoryview(b"%02d" % number)) for number in range(32)]
    assert objects[-1] == GOLDEN.read_bytes()
    assert pieces.read_index("key", GOLDEN.read_bytes()) == [(30, 32), (62, 64)]


def test_a_newer_or_damaged_piece_is_refused():
    golden = GOLDEN.read_bytes()
    with fails_with(Code.SERIALIZATION_VERSION_MISMATCH, "key has format version 2"):
        pieces.read_index("key", golden[:4] + b"\2" + golden[5:])
    for at in [*range(4), *range(8, pieces.header_size(2))]:
        for damaged in (golden[:at], golden[:at] + bytes([golden[at] ^ 1]) + golden[at + 1 :]):
            with pytest.raises(Corrupt, match="key"):
                pieces.read_index("key", damaged)


@pytest.mark.parametrize(("appends", "sizes"), [(20_000, [60]), (3000, [1] * 300 + [5000] * 30 + [200_000, 600_000])])
def test_a_segment_is_always_a_few_pieces(appends, sizes):
    rng, writer, objects, written = random.Random(1), PieceWriter(1, []), {}, bytearray()
    for number in range(appends):
        data = rng.randbytes(rng.choice(sizes))
        objects[len(written)] = latest = writer.add(memoryview(data))
        written += data
        if number % 97 == 0:
            index = pieces.read_index("key", latest)
            assert len(index) <= len(written) // pieces.LARGE_PIECE_BYTES + 45
            assert b"".join(objects[at][pieces.header_size(n) :] for n, (at, _) in enumerate(index, 1)) == written


@pytest.fixture
def cache(tmp_path):
    with closing(DiskCache(str(tmp_path / "new"), 3 * BLOCK_BYTES + 1, 10**6)) as opened:
        yield opened


def block(number):
    return bytes([number]) * BLOCK_BYTES


def test_the_cache_keeps_to_its_size_and_leaves_no_file(cache, tmp_path):
    cache.put("a", 0, block(0) + block(1) + block(2))
    cache.get("a", 0)
    cache.put("b", 5, b"short")
    assert [cache.get("a", number) for number in range(3)] == [block(0), None, block(2)]
    assert cache.get("b", 5) == b"short"
    cache.forget("a", 2 * BLOCK_BYTES + 1)
    cache.put("c", 0, block(3) + block(4))
    assert (cache.get("a", 2), cache.get("b", 5)) == (None, b"short")
    assert os.fstat(cache._file.fileno()).st_size <= 3 * BLOCK_BYTES
    assert list((tmp_path / "new").iterdir()) == []


def on_disk(cache):
    return os.pread(cache._file.fileno(), 4 * BLOCK_BYTES, 0)


def test_old_blocks_are_erased_whether_they_are_used_forgotten_or_under_a_shorter_one(cache):
    for name in ("used", "forgotten", "covered"):
        cache.put(name, 0, b"      secret")
    cache.forget("covered", 12)
    between = time.monotonic()
    cache.put("new", 0, b"new")
    cache.forget("forgotten", 12)
    assert (cache.get("used", 0), on_disk(cache).count(b"secret")) == (b"      secret", 2)
    cache.erase(between)
    assert (cache.get("used", 0), cache.get("new", 0), on_disk(cache).count(b"secret")) == (None, b"new", 0)
    cache.put("a", 0, block(1) + block(2))
    assert [cache.get("new", 0), cache.get("a", 0), cache.get("a", 1)] == [b"new", block(1), block(2)]


def test_an_idle_cache_erases_itself():
    with closing(DiskCache("", BLOCK_BYTES, life_seconds=0.02)) as cache:
        cache.put("a", 0, b"secret")
        eventually(lambda: on_disk(cache) == bytes(BLOCK_BYTES))


def test_a_cache_of_no_size_keeps_nothing():
    with closing(DiskCache("", 0, 10**6)) as cache:
        cache.put("a", 0, b"x")
        assert cache.get("a", 0) is None


def test_a_damaged_or_full_disk_only_causes_misses(cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    cache.put("a", 0, block(0))
    os.pwrite(cache._file.fileno(), b"!", 999)
    assert cache.get("a", 0) is None
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", full)
        cache.put("a", 0, block(0) * 4)
    assert cache.get("a", 3) is None
    cache.put("a", 0, block(0) * 3)
    assert [cache.get("a", number) for number in range(3)] == [block(0)] * 3


def test_threads_never_get_each_others_blocks(cache):
    def churn(seed):
        rng, hits = random.Random(seed), 0
        for number in (rng.randrange(6) for _ in range(500)):
            found = cache.get("a", number)
            assert found in (None, block(number))
            hits += found is not None
            cache.put("a", number, block(number))
        return hits

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(churn, range(4)))
