"""The changes that wait in memory for a flush, against a plain list."""

import random

import lz4.block
import pytest

from hypercell_rangeserver.changes import buffer, format
from hypercell_rangeserver.changes.buffer import ENTRY_OVERHEAD_BYTES, SLAB_OVERHEAD_BYTES, ChangeBuffer
from hypercell_rangeserver.changes.format import Encoded
from hypercell_rangeserver.changes.kernels import blocks as codec


@pytest.mark.parametrize("seed", range(5))
def test_it_gives_each_entry_once_whatever_is_in_blocks(seed, monkeypatch):
    monkeypatch.setattr(format, "BLOCK_BYTES", 100)
    monkeypatch.setattr(buffer, "PLAIN_BYTES", 150)
    monkeypatch.setattr(buffer, "SLAB_BYTES", 250)
    rng, changes, entries, blocks = random.Random(seed), ChangeBuffer(), [], []
    for revision in range(1, 100):
        entries.append(bytes([revision]) * rng.choice([1, 30, 200]))
        changes.add(entries[-1], revision)
        while changes.has_block_to_encode and rng.random() < 0.7:
            oldest, room = changes.next_to_encode()
            blocks.append(oldest.encoded(room))
            changes.add_block(blocks[-1])
        compressed, after = blocks[-1].last_revision if blocks else 0, rng.randint(0, revision)

        runs = changes.runs_after(after)
        found = b"".join(run.decoded() if isinstance(run, Encoded) else b"".join(run.cells) for run in runs)
        assert bytes(byte for byte in found if byte > after) == b"".join(entries[after:])
        is_at_hand = after >= compressed and sum(map(len, entries[after:])) <= 300
        assert changes.plain_after(after, 300) == (entries[after:] if is_at_hand else None)
        held = [*(block.data for block in blocks), *entries[compressed:]]
        slabs = len({id(block.data.obj) for block in blocks})
        assert changes.memory == sum(len(each) + ENTRY_OVERHEAD_BYTES for each in held) + slabs * SLAB_OVERHEAD_BYTES
    assert slabs > 1


def encoded(*parts):
    room = memoryview(bytearray(sum(map(len, parts))))
    return bytes(room[: codec.encode_into([*parts], room)])


@pytest.mark.parametrize("size", [1, 300, 100_000])
def test_cells_that_hardly_compress_are_stored_as_they_are(size):
    noise, zeros = random.Random(0).randbytes(size), bytes(size // 20)
    assert encoded(noise, zeros) == codec.decode(noise + zeros, size + len(zeros)) == noise + zeros


@pytest.mark.parametrize("repeats", [50, 50_000])
def test_others_are_an_lz4_block_that_must_have_the_stated_size(repeats):
    parts = [b"first " * repeats, b"", b"second"]
    cells, block = b"".join(parts), encoded(*parts)
    size = len(cells)
    assert len(block) < size / 2
    assert lz4.block.decompress(block, uncompressed_size=size) == codec.decode(block, size) == cells
    for data, stated in [
        (block, size - 1),
        (block, size + 1),
        (block, 0),
        (block, -1),
        (block[:-1], size),
        (b"", size),
    ]:
        with pytest.raises(ValueError, match="not a block"):
            codec.decode(data, stated)
