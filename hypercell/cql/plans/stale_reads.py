"""A SELECT that the table's read replicas may answer."""

from __future__ import annotations

import math
from collections.abc import Awaitable

from hypercell.model.replicas import Staleness, StaleRead
from hypercell.typed.requests import Read
from hypercell.typed.rows import TypedRows
from hypercell_idl.typed_rows import Page


class StaleSource:
    def __init__(self, rows: TypedRows, allowed: Staleness) -> None:
        self._rows, self._stale = rows, StaleRead(allowed)

    def read(self, read: Read) -> Awaitable[Page]:
        return self._rows.read(read, self._stale)

    def warnings(self) -> tuple[str, ...]:
        if (age := self._stale.age) is None:
            return ()
        lack = f"the result may lack the writes of the last {math.ceil(10 * age) / 10:g} s"
        return (f"A read replica answered, since a range server did not; {lack}",)
