"""Blocks under LZ4: any value comes back as it was, and a damaged block is refused or read within its bounds."""

import pyarrow as pa

from hypercell_rangeserver.engine.kernels.blockbuilder import BlockBuilder
from hypercell_rangeserver.engine.kernels.blockreader import decode_blocks
from hypercell_rangeserver.engine.kernels.rewrite import Rewrite
from hypercell_rangeserver.engine.kernels.terms import Terms
from hypercell_rangeserver.engine.store import arrow
from tests.fuzz import engine
from tests.fuzz.fuzzer import Fuzzer, Refused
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


def value_or_block(rng):
    if rng.random() < 0.1:
        return "value", some_text(rng, rng.choice([20, 300, 5000, 65536]) + rng.randrange(-20, 20))
    return "block", mutated(rng, built([some_text(rng, 3000)], "lz4"))


def check_block(given):
    kind, content = given
    data = built([content], "lz4") if kind == "value" else content
    blocks = decode_blocks(data, [len(data)])
    if kind == "value":
        assert blocks
        assert pa.ipc.open_stream(arrow.SCHEMA_MESSAGE + data).read_all()["value"].to_pylist() == [content]
    if not blocks:
        raise Refused
    assert sum(blocks[0].row_sizes().values()) <= blocks[0].memory + 32 * blocks[0].count


FUZZERS = {"lz4-block": Fuzzer(value_or_block, check_block, 1000)}
