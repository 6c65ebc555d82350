"""Runs each statement in its own language, and keeps the current namespace or keyspace."""

from __future__ import annotations

import re
from functools import cached_property
from typing import TYPE_CHECKING

from hypercell.bulk.files import LocalFiles
from hypercell.catalog.keyspaces import is_keyspace
from hypercell.client.client import Client
from hypercell.hql.context import Progress
from hypercell.hql.results import NamespaceChanged, Result
from hypercell.hql.session import Session
from hypercell.hql.statements import Name, Use
from hypercell.model.errors import Code, HypercellError, ignoring
from hypercell_hsh.language import is_cql
from hypercell_hsh.output import Paged

if TYPE_CHECKING:
    from hypercell_hsh.cql_statements import CqlStatements

_USE = re.compile(rb"""use\s+(["']?)(\w{1,48})\1""", re.IGNORECASE)
_ABOUT_KEYSPACE = re.compile(rb"(?:create|drop)\s+keyspace\b", re.IGNORECASE)
_MAY_BE_CQL = (Code.HQL_PARSE_ERROR, Code.TABLE_NOT_FOUND, Code.INVALID_OPERATION)


class Interpreter:
    def __init__(self, client: Client, nanoseconds: bool) -> None:
        self.client = client
        self.keyspace: str | None = None  # the current namespace's name, if that is a keyspace
        self._files = LocalFiles()
        self._hql = Session(client, "/", self._files, nanoseconds=nanoseconds)

    @property
    def namespace(self) -> str:
        return self._hql.namespace

    @cached_property
    def cql(self) -> CqlStatements:
        from hypercell_hsh.cql_statements import CqlStatements  # slow to import, and a script may have no need of it

        return CqlStatements(self.client, self._files)

    async def enter(self, namespace: str) -> None:
        await self._hql.run(Use(Name(namespace)))
        await self._note_keyspace()

    async def execute(self, statement: bytes, progress: Progress | None) -> Result | Paged:
        if is_cql(statement, self.keyspace is not None):
            answer = await self.cql.execute(statement, self.keyspace)
            if _ABOUT_KEYSPACE.match(statement):  # the current namespace may have become one, or ceased to be
                await self._note_keyspace()
            return answer
        use = _USE.fullmatch(statement)
        if use and self.keyspace and await self._use_keyspace(*use.groups()):
            return NamespaceChanged(self.namespace)
        try:
            result = await self._hql.execute(statement, progress=progress)
        except HypercellError as error:
            if use and await self._use_keyspace(*use.groups()):
                return NamespaceChanged(self.namespace)
            if error.code not in _MAY_BE_CQL:
                raise
            return await self.cql.after_hql_refused(statement, self.namespace, error)
        if isinstance(result, NamespaceChanged):
            self.keyspace = None
            await self._note_keyspace()
        return result

    async def _use_keyspace(self, quote: bytes, word: bytes) -> bool:
        """A keyspace is found from anywhere. As in CQL, a name without quotes is taken in lower case."""
        for name in dict.fromkeys([word.decode() if quote else word.decode().lower(), word.decode()]):
            if await self._is_keyspace(name) or (name.startswith("system") and self.cql.is_system_keyspace(name)):
                self._hql.namespace, self.keyspace = f"/{name}", name
                return True
        return False

    async def _note_keyspace(self) -> None:
        name = self.namespace[1:]
        if not (self.keyspace and self.cql.is_system_keyspace(name)):
            self.keyspace = name if await self._is_keyspace(name) else None

    async def _is_keyspace(self, name: str) -> bool:
        """A user may enter a namespace that it may not read, on the way to one below."""

        async def look() -> bool:
            await cluster.sync_catalog()
            return await is_keyspace(cluster.catalog, name)

        cluster = self.client.cluster
        with ignoring(Code.ACCESS_DENIED):
            return await cluster.retry(look)
        return False
