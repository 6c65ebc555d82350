"""Blocks as our kernels code them, against pyarrow's own coding."""

import random

import pyarrow as pa
import pytest

from hypercell.kernels.blockbuilder import BlockBuilder
from hypercell.kernels.blockreader import block_sizes, decode_blocks
from hypercell.kernels.rewrite import Rewrite
from hypercell.kernels.terms import Terms
from rangeserver.store import arrow
from tests.fuzz import engine
from tests.fuzz.mutation import mutated


def some_text(rng, size):
    """Noise and copies of what came before, of every length and distance that LZ4 treats differently."""
    text = bytearray(b"x")
    noise = rng.choice([0.05, 0.5, 0.95])
    while len(text) < size:
        length = rng.choice([1, 3, 4, 7, 8, 9, 14, 15, 16, 18, 19, 32, 33, 269, 270, 274, 5000])
        distance = min(len(text), rng.choice([1, 2, 7, 8, 9, 31, 32, 33, 1000, 65535, 65536]))
        text += rng.randbytes(length) if rng.random() < noise else (text[-distance:][:length] * length)[:length]
    return bytes(text[:size])


def built(values, codec):
    cache = engine.cache_of(engine.packed((b"%05d" % number, b"a", b"", value) for number, value in enumerate(values)))
    builder = BlockBuilder(arrow.model_block(codec), 1, 10, 7, False, Terms(()))
    Rewrite([cache.cursor(0)], engine.RETENTION, engine.NOW, True, b"", engine.END, builder).run(2**40)
    return builder.take()[0]


def arrow_blocks(rows, codec):
    """One block for each, with the text in its row, which is what a `Block` shows."""
    model = pa.ipc.open_stream(arrow.SCHEMA_MESSAGE + arrow.model_block(None)).read_next_batch().to_pydict()
    batches = [pa.record_batch(model | {"row": [row]}, schema=arrow.SCHEMA) for row in rows]
    return arrow.recoded(b"".join(batch.serialize().to_pybytes() for batch in batches), codec)


def texts(seed):
    rng = random.Random(seed)
    sizes = [*range(40), 1000, 65535, 65536, 65537, 65548, 200_000]
    return [*(some_text(rng, size) for size in sizes), bytes(300_000), rng.randbytes(70_000) + bytes(70_000)]


@pytest.mark.parametrize("codec", [None, "lz4"])
@pytest.mark.parametrize("seed", range(5))
def test_arrow_reads_our_blocks_and_we_read_its(seed, codec):
    expected = texts(seed)
    table = pa.ipc.open_stream(arrow.SCHEMA_MESSAGE + built(expected, codec)).read_all()
    table.validate(full=True)
    assert table["value"].to_pylist() == expected

    data = arrow_blocks(expected, codec)
    assert [block.row_at(0) for block in decode_blocks(data, block_sizes(data))] == expected


def test_what_repeats_shrinks_about_as_under_arrow_and_noise_is_left_as_it_is():
    rng = random.Random(1)
    words = [rng.randbytes(rng.randrange(2, 6)).hex().encode() for _ in range(300)]
    prose, noise = b" ".join(rng.choices(words, k=20_000)), rng.randbytes(50_000)
    assert len(built([prose], "lz4")) < 1.1 * len(arrow_blocks([prose], "lz4")) < 0.6 * len(prose)
    assert noise in built([noise], "lz4")


def test_a_damaged_block_is_refused_or_read_within_its_bounds():
    rng = random.Random(1)
    good, refused = built([some_text(rng, 3000)], "lz4"), 0
    for _ in range(3000):
        data = mutated(rng, good)
        blocks = decode_blocks(data, [len(data)])
        refused += not blocks
        assert all(sum(block.row_sizes().values()) <= block.memory + 32 * block.count for block in blocks)
    assert refused > 1000
    assert not any(decode_blocks(good[:size], [size]) for size in range(len(good)))
