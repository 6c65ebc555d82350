"""The parts of a cell store that pyarrow encodes: the schema, the footer, and zstd blocks.

The kernels encode other blocks themselves (see kernels/blockmessage.pxd). That is several times faster, skips buffers
that do not compress, and needs no GIL.
"""

from __future__ import annotations

import functools
import struct
from typing import Any

import pyarrow as pa

_COLUMNS: list[tuple[str, Any]] = [
    ("row", pa.binary()),
    ("family", pa.uint8()),
    ("qualifier", pa.binary()),
    ("timestamp", pa.int64()),
    ("value", pa.binary()),
    ("revision", pa.int64()),
    ("op", pa.uint8()),
    ("order", pa.uint8()),
]
SCHEMA = pa.schema([pa.field(name, kind, nullable=False) for name, kind in _COLUMNS])
SCHEMA_MESSAGE = SCHEMA.serialize().to_pybytes()
FILE_MAGIC = b"ARROW1"
FILE_START = FILE_MAGIC + b"\0\0" + SCHEMA_MESSAGE
END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"

_FOOTER_ENTRY = struct.Struct("<qi4xq")  # a block's offset, and the sizes of its metadata and its body
_BLOCKS_FIELD = 3  # of the table `Footer` in Arrow's File.fbs
_READ_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)

# Arrow's own allocator holds on to what is freed, which no memory budget could account for.
pa.set_memory_pool(pa.system_memory_pool())


@functools.cache
def model_block(codec: str | None) -> bytes:
    """Return a one-cell block, as a template for `BlockBuilder`."""
    cell = {name: [b"x" if kind == pa.binary() else 1] for name, kind in _COLUMNS}
    return bytes(_blocks_of(pa.table(cell, schema=SCHEMA), codec, None))


def recoded(blocks: bytes | memoryview, codec: str | None, level: int | None = None) -> memoryview:
    """Return the same blocks under another codec. Raises ValueError if they are not valid."""
    try:
        table = pa.ipc.open_stream(pa.py_buffer(SCHEMA_MESSAGE + blocks), options=_READ_OPTIONS).read_all()
        table.validate(full=True)
        return _blocks_of(table, codec, level)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(str(error)) from error


def _blocks_of(table: pa.Table, codec: str | None, level: int | None) -> memoryview:
    compression: Any = pa.Codec(codec, level) if codec else None  # type: ignore[arg-type]
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, SCHEMA, options=options) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue()).cast("B")[len(SCHEMA_MESSAGE) : -len(END_OF_STREAM)]


def footer_entry(offset: int, block: memoryview) -> bytes:
    metadata_size = 8 + int.from_bytes(block[4:8], "little")
    return _FOOTER_ENTRY.pack(offset, metadata_size, len(block) - metadata_size)


def file_end(entries: bytes) -> bytes:
    """Build Arrow's footer: take that of an empty file, append the block entries, and point its block list at them."""
    footer = bytearray(_empty_footer())
    (table,) = struct.unpack_from("<I", footer)
    layout = table - struct.unpack_from("<i", footer, table)[0]
    pointer = table + struct.unpack_from("<H", footer, layout + 4 + 2 * _BLOCKS_FIELD)[0]
    footer += bytes(-(len(footer) + 4) % 8)  # the entries are aligned
    struct.pack_into("<I", footer, pointer, len(footer) - pointer)
    footer += struct.pack("<I", len(entries) // _FOOTER_ENTRY.size) + entries
    return bytes(footer) + struct.pack("<I", len(footer)) + FILE_MAGIC


def is_file_start(data: bytes) -> bool:
    """Compare schemas and not bytes, since another build of Arrow may serialize the same schema differently."""
    magic = FILE_START.removesuffix(SCHEMA_MESSAGE)
    try:
        return data.startswith(magic) and bool(pa.ipc.read_schema(pa.py_buffer(data[len(magic) :])).equals(SCHEMA))
    except (pa.ArrowException, OSError):
        return False


@functools.cache
def _empty_footer() -> bytes:
    sink = pa.BufferOutputStream()
    pa.ipc.new_file(sink, SCHEMA).close()
    return sink.getvalue().to_pybytes()[len(FILE_START + END_OF_STREAM) : -4 - len(FILE_MAGIC)]
