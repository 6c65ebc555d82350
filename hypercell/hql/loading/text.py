"""An input file as runs of whole lines, in UTF-8 if it was in an encoding that we were told or can see."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterator
from itertools import chain

from hypercell.errors import Code, HypercellError
from hypercell.hql.loading.source import Source
from hypercell.limits import MAX_VALUE_BYTES, MIB

READ_BYTES = MIB // 2
MAX_LINE_BYTES = 2 * MAX_VALUE_BYTES + MIB  # the largest cell with every byte escaped

_WIDE_ENCODINGS = "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"


def read_lines(source: Source, encoding: str | None, is_data: Callable[[bytes], bool]) -> Iterator[bytes]:
    """`is_data` tells whether Hypertable would load a first line as it stands. If so, nothing is guessed."""
    plain = is_data(source.head.partition(b"\n")[0])
    if encoding in ("utf-16", "utf-32") or not (encoding or plain):
        encoding = _wide_encoding(source.head) or encoding
    chunks = _transcoded(_chunks(source), encoding) if encoding else _chunks(source)
    head = next(chunks, b"")
    chunks = chain([head.removeprefix(codecs.BOM_UTF8) if encoding else head], chunks)
    if not plain and b"\r" in head and b"\n" not in head and head.partition(b"\r")[0].count(b'"') % 2 == 0:
        chunks = (chunk.replace(b"\r", b"\n") for chunk in chunks)
    return _whole_lines(chunks)


def too_long(what: str) -> HypercellError:
    return HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, f"{what} is longer than {MAX_LINE_BYTES // MIB} MiB")


def _wide_encoding(head: bytes) -> str | None:
    """Recognise UTF-16 and UTF-32 by their mark, or by a start in ASCII. Their separators always bring NULs."""
    for encoding in _WIDE_ENCODINGS if b"\0" in head else ():
        start = head[:16].decode(encoding, "replace")
        if start.startswith("\ufeff") or (start.isascii() and "\0" not in start):
            return encoding
    return None


def _chunks(source: Source) -> Iterator[bytes]:
    with source.reading():
        chunk = source.stream.read(len(source.head))
        while chunk:
            yield chunk
            chunk = source.stream.read(READ_BYTES)


def _transcoded(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            yield error.object[: error.start].decode(encoding, "ignore").encode()
        cause = f"the text is not {encoding}: {getattr(error, 'reason', error)}"
        raise HypercellError(Code.HQL_BAD_LOAD_FILE_FORMAT, cause) from error


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Only the last run may lack its newline. None is empty."""
    started: list[bytes] = []
    size = 0
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if end:
            yield b"".join([*started, memoryview(chunk)[:end]])
            started, size = [], 0
        started.append(chunk[end:])
        size += len(chunk) - end
        if size > MAX_LINE_BYTES:
            raise too_long("a line")
    if size:
        yield b"".join(started)
