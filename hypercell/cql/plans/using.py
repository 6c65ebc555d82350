"""USING TIMESTAMP and USING TTL."""

from __future__ import annotations

from collections.abc import Sequence

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.plans.operands import plain
from hypercell.cql.syntax import ast
from hypercell.cql.terms import Fixed, Receiver, Scope, Term
from hypercell.cql.values import UNSET, Value
from hypercell.model.data_types import BIGINT, INT
from hypercell.typed.requests import MAX_TTL_SECONDS, Marker

MIN_TIMESTAMP = -(2**63) + 1


class Using:
    def __init__(self, scope: Scope, clause: ast.Using) -> None:
        self.timestamp = scope.prepare_optional(clause.timestamp, Receiver("[timestamp]", BIGINT))
        self.ttl = scope.prepare_optional(clause.ttl, Receiver("[ttl]", INT))

    def bind_timestamp(self, values: Sequence[Value]) -> int | None:
        """None leaves it to the request, or else to the server."""
        if self.timestamp is None or (value := self.timestamp.bind(values)) is UNSET:
            return None
        if not value or (timestamp := int.from_bytes(value, signed=True)) < MIN_TIMESTAMP:
            raise InvalidRequest(f"a timestamp cannot be null or empty, and must be at least {MIN_TIMESTAMP}")
        return timestamp

    def bind_ttl(self, values: Sequence[Value]) -> int | None:
        """None is the table's default, and 0 never expires."""
        if self.ttl is None or (value := self.ttl.bind(values)) is UNSET:
            return None
        if not 0 <= (ttl := int.from_bytes(value or b"", signed=True)) <= MAX_TTL_SECONDS:
            raise InvalidRequest(f"a TTL must be from 0 to {MAX_TTL_SECONDS} seconds (20 years), not {ttl}")
        return ttl

    def plain(self) -> tuple[int | Marker | None, int | Marker | None]:
        """Return the timestamp and the TTL for a template."""
        return _marker(self.timestamp) or self.bind_timestamp(()), _marker(self.ttl) or self.bind_ttl(())


def _marker(term: Term | None) -> Marker | None:
    marker = None if term is None or isinstance(term, Fixed) else plain(term)
    return marker if isinstance(marker, Marker) else None
