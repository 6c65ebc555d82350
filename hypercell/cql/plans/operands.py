"""Terms as operands of the engine's templates, which take bytes, or markers that a kernel binds."""

from __future__ import annotations

from hypercell.cql.terms import Bound, Fixed, Term
from hypercell.typed.requests import Marker


class NotPlain(Exception):
    """The statement has a term that only Python can bind, so it gets no template."""


def plain(term: Term | None) -> bytes | Marker:
    if isinstance(term, Bound):
        return Marker(term.index)
    if isinstance(term, Fixed) and term.value is not None:
        return term.value
    raise NotPlain


def plain_or_null(term: Term) -> bytes | Marker | None:
    return term.value if isinstance(term, Fixed) else plain(term)
