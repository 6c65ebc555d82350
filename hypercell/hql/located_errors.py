"""Errors that point at a place in a statement."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from hypercell.model.errors import Code, HypercellError
from hypercell.model.redaction import may_hold_password

CONTEXT_BYTES = 60  # of a long line, on each side of the place


class StatementError(HypercellError):
    """An error caused by the text at byte `offset` of the statement."""

    def __init__(self, code: Code, cause: str, offset: int) -> None:
        super().__init__(code, cause)
        self.offset = offset

    def shown_in(self, statement: bytes) -> HypercellError:
        """Return this error with two more lines in its cause: the statement's line, and a caret under the place.

        A statement that may hold a password is not repeated, since errors end up in logs.
        """
        start = statement.rfind(b"\n", 0, self.offset) + 1
        number = statement.count(b"\n", 0, start) + 1
        before = statement[start : self.offset]
        after = statement[self.offset : self.offset + CONTEXT_BYTES + 1].partition(b"\n")[0]
        left = ("..." if len(before) > CONTEXT_BYTES else "") + _printable(before[-CONTEXT_BYTES:])
        right = _printable(after[:CONTEXT_BYTES]) + ("..." if len(after) > CONTEXT_BYTES else "")
        column = len(before.decode(errors="replace")) + 1
        lines = f"line {number}, column {column}: {self.cause}", f"  {left}{right}", f"  {' ' * len(left)}^"
        return HypercellError(self.code, lines[0] if may_hold_password(statement) else "\n".join(lines))


@contextmanager
def pointing_at(offset: int, *codes: Code) -> Iterator[None]:
    """Attach `offset` to an error that has one of `codes`."""
    try:
        yield
    except HypercellError as error:
        if error.code in codes:
            raise StatementError(error.code, error.cause, offset) from error
        raise


def _printable(text: bytes) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text.decode(errors="replace"))
