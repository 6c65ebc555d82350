"""Runs statements for one user."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hypercell.errors import Code, HypercellError
from hypercell.hql.files import FileAccess
from hypercell.hql.results import Result

if TYPE_CHECKING:
    from hypercell.client.client import Client


class Session:
    """A current namespace (an absolute path) and the means to run statements in it. It holds no resources."""

    def __init__(self, client: Client, namespace: str, files: FileAccess, *, allow_use: bool = True) -> None:
        """Without `allow_use`, USE fails with BAD_NAMESPACE."""
        self.namespace = namespace

    async def execute(self, statement: bytes, *, flush: bool = True) -> Result:
        """Run one statement, given without its `;`. Without `flush`, a write returns its mutator unflushed."""
        raise HypercellError(Code.NOT_IMPLEMENTED, "HQL is not implemented yet")
