"""An input file as chunks of whole lines, in UTF-8."""

from __future__ import annotations

import codecs
import json
from collections.abc import Iterable, Iterator
from itertools import chain

from hypercell.bulk.load_report import Stop
from hypercell.bulk.loadspec import BINARY
from hypercell.bulk.source import Source
from hypercell.model.errors import Code, HypercellError, quote
from hypercell.model.limits import MAX_VALUE_BYTES, MIB

READ_BYTES = MIB // 2
MAX_LINE_BYTES = 2 * MAX_VALUE_BYTES + MIB  # the largest cell with every byte escaped


class TextFile:
    """`sample` is the file's start, and may end mid-line. `starts_with_cell` turns off detection of the encoding."""

    def __init__(self, source: Source, encoding: str | None, starts_with_cell: bool = False) -> None:
        if source.head.startswith(codecs.BOM_UTF8) and encoding not in (None, BINARY):
            encoding = "utf-8"  # as in browsers, the BOM overrides the declared encoding
        # In UTF-16 and UTF-32, separators and newlines contain NUL bytes.
        if b"\0" in source.head and not (starts_with_cell or encoding == BINARY):
            found = json.detect_encoding(source.head)
            encoding = found if found.startswith(encoding or ("utf-16", "utf-32")) else encoding
        self._is_checked = encoding is not None
        self._chunks = (
            _chunks(source) if encoding is None or encoding == BINARY else _decoded(_chunks(source), encoding)
        )
        self.sample = next(self._chunks, b"")
        if encoding != BINARY:
            self.sample = self.sample.removeprefix(codecs.BOM_UTF8)
            if b"\r" in self.sample and b"\n" not in self.sample and not starts_with_cell:
                self.sample = self.sample.replace(b"\r", b"\n")
                self._chunks = (chunk.replace(b"\r", b"\n") for chunk in self._chunks)

    def lines(self, skip_bytes: int = 0, *, any_bytes: bool = False) -> Iterator[bytes]:
        """Yield non-empty chunks of whole lines. Only the last may lack its newline. Call this once."""
        chunks: Iterator[bytes] = chain([self.sample], self._chunks)
        if not (any_bytes or self._is_checked):
            chunks = _decoded(chunks, "utf-8")
        first = next(chunks)  # so that a file in another encoding is refused before any of it is stored
        return _whole_lines(chain([first[skip_bytes:]], chunks), first.count(b"\n", 0, skip_bytes) + 1)


def too_long(what: str, line: int) -> Stop:
    return Stop(Code.HQL_BAD_LOAD_FILE_FORMAT, f"{what} is longer than {MAX_LINE_BYTES // MIB} MiB", line)


def _chunks(source: Source) -> Iterator[bytes]:
    with source.reading():
        chunk = source.stream.read(len(source.head))
        while chunk:
            yield chunk
            chunk = source.stream.read(READ_BYTES)


def _decoded(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Transcode to UTF-8. On bad bytes, first yield the text before them, unless they are in the first chunk."""
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for number, chunk in enumerate(chain(chunks, [b""])):
        state = decoder.getstate()
        try:
            text = decoder.decode(chunk, final=not chunk).encode()
        except UnicodeError as error:
            rest = error.object[error.start :] if isinstance(error, UnicodeDecodeError) else chunk
            decoder.setstate(state)
            text = decoder.decode(chunk[: -len(rest)]).encode()
            if number:
                yield text
            line += text.count(b"\n")
            cause = (
                f"line {line} is not {encoding.upper()}, from {quote(rest, 12)} on; give the file's ENCODING, "
                f"such as 'windows-1252' for what Excel saves as CSV, or ENCODING = '{BINARY}' to store the bytes"
            )
            raise Stop(Code.HQL_BAD_LOAD_FILE_FORMAT, cause, line) from error
        line += text.count(b"\n")
        yield text


def _whole_lines(chunks: Iterator[bytes], line: int) -> Iterator[bytes]:
    started: list[bytes] = []
    size = 0
    try:
        for chunk in chunks:
            end = chunk.rfind(b"\n") + 1
            if end:
                yield b"".join([*started, memoryview(chunk)[:end]])
                started, size, line = [], 0, line + chunk.count(b"\n")
            started.append(chunk[end:])
            size += len(chunk) - end
            if size > MAX_LINE_BYTES:
                raise too_long("a line", line)
    except HypercellError as error:
        raise Stop(error.code, error.cause, line) from error
    if size:
        yield b"".join(started)
