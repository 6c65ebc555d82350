"""Blocks as our kernels code them, against pyarrow's own coding."""

import random

import pyarrow as pa
import pytest

from hypercell_rangeserver.engine.kernels.blockreader import block_sizes, decode_blocks
from hypercell_rangeserver.engine.store import arrow
from tests.fuzz.blocks import built, some_text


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


def test_a_block_that_is_cut_short_is_refused():
    good = built([some_text(random.Random(1), 3000)], "lz4")
    assert [size for size in range(len(good) + 1) if decode_blocks(good[:size], [size])] == [len(good)]
