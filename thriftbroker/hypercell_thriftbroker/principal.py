"""What all callers of one user share."""

from __future__ import annotations

import os
from typing import NamedTuple

from hypercell.access.rights import is_user_name
from hypercell.bulk.files import ConfinedFiles, FileAccess
from hypercell.client.client import Client
from hypercell.rpc.credentials import name_of
from hypercell.runtime.tasks import Tasks
from hypercell_thriftbroker.handles import SharedHandles


class Principal(NamedTuple):
    user: str | None  # None for a service, and for everyone where there is no TLS
    client: Client
    files: FileAccess
    shared_mutators: SharedHandles

    @classmethod
    def of(cls, user: str | None, client: Client, files_dir: str, tasks: Tasks) -> Principal:
        """A user gets a client that has only its rights, and a folder of its own for files."""
        if user is not None:
            client, name = client.acting_for(user), name_of(user)
            files_dir = os.path.join(files_dir, name) if files_dir and is_user_name(name) else ""
        return cls(user, client, ConfinedFiles(files_dir), SharedHandles(tasks))

    async def close(self) -> None:
        """For a user's."""
        try:
            await self.shared_mutators.release()
        finally:
            await self.client.close()
