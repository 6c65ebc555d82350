"""Looks names up for completion."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from hypercell.client.client import Client
from hypercell.hql.session import Session
from hypercell.model.errors import HypercellError
from hypercell.model.paths import resolve

T = TypeVar("T")

LOOK_UP_SECONDS = 2  # then Tab offers no names


class ClusterNames:
    """A lookup returns nothing if it fails or is slow. Nothing is cached, so a new table is offered at once."""

    def __init__(self, runner: asyncio.Runner, client: Client, session: Session) -> None:
        self._runner = runner
        self._client = client
        self._session = session

    def listing(self, namespace: str) -> list[tuple[str, bool]]:
        base = "/" if namespace.startswith("/") else self._session.namespace
        return self._ask(self._client.listing(resolve(base, namespace)))

    def families(self, table: str) -> list[str]:
        return self._ask(self._families(resolve(self._session.namespace, table)))

    def snapshots(self, namespace: str) -> list[str]:
        return [each.name for each in self._ask(self._client.snapshots(resolve(self._session.namespace, namespace)))]

    async def _families(self, path: str) -> list[str]:
        table = await self._client.table(path)
        await table.refresh()
        return [family.name for family in table.schema.families]

    def _ask(self, look_up: Coroutine[Any, Any, list[T]]) -> list[T]:
        # The line editor's event loop is running in this thread, so the client's idle one is run from another.
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(self._runner.run, asyncio.wait_for(look_up, LOOK_UP_SECONDS)).result()
            except (HypercellError, TimeoutError, UnicodeError):
                return []
