"""Decides which files are unreferenced and can never be referenced again.

Ranges of live tables refer to files, and so do the parts of snapshots that are not dropped. A table's files lie in its
own folder or in one that it `borrows`; a snapshot's lie in one that it borrows. A file gains a reference in four ways:

1. Its creator commits it. An imported file has its reference before it is written.
2. A range that refers to it splits, or merges with another.
3. A range that refers to it makes a part, in a transaction that depends on the range's record.
4. The active master makes a table from a snapshot that refers to it, and drops no snapshot meanwhile.

Once (1) is over, because the creator has committed the file or is dead, every new reference derives from an old one. So
a file that has none at some moment never gets one. The catalog cannot be read atomically, so a reference could move
from a node not yet read to one already read. These rules prevent that:

- A table's ranges count only if they cover it. So (2) cannot hide both the old ranges and the new.
- Snapshots are listed and read after the tables. If a range had let a file go by the time it was read, the parts
  that it made before (3) are there to be found.
- The result is discarded if this master finished a clone (4) meanwhile. An unfinished clone still has its snapshot.
- The result is discarded if this master's node is gone at the end. Until then, no other master has cloned anything.

A dropped table may still make a part for a snapshot that is being taken. That snapshot fails, since its last
transaction depends on the table's record. And a table is not dropped while it owes a part to one that was taken.
"""

from __future__ import annotations

from hypercell.catalog import records
from hypercell.catalog.contents import folders_of, paths_of, read_parts, read_ranges
from hypercell.catalog.editlog.reserve import publish_using_reserve
from hypercell.model.errors import Code, Fenced, Unavailable
from hypercell_master.context import Context


class References:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._catalog = context.catalog

    async def unused(self, paths: set[str]) -> set[str]:
        """Return the paths that may be deleted. Each must be either committed already, or impossible to commit."""
        context, view, inventory = self._context, self._context.view, self._context.inventory
        folders, clones, unused = set(folders_of(paths)), context.clones, set(paths)
        await view.tables.refresh()
        for table in (*folders, *inventory.borrowing_tables.of(folders)):
            unused -= paths_of(await read_ranges(self._catalog, table) if unused else ())
        await view.snapshots.refresh()
        for snapshot in inventory.borrowing_snapshots.of(folders):
            unused -= paths_of(await read_parts(self._catalog, snapshot) if unused else ())
        if unused:
            await self.require_own_catalog()
        if context.clones != clones:
            raise Unavailable(Code.BUSY, "a snapshot was cloned while the catalog was read")
        return unused

    async def require_own_catalog(self) -> None:
        """Call between reading the catalog and deleting files.

        It checks three things. What was read is published, or else a recovered catalog could need the files. No other
        catalog has taken over the storage. And this master is still in the catalog: one that was lost or replaced would
        make every file look unused.
        """
        context = self._context
        await publish_using_reserve(context.publisher, context.storage)
        await context.publisher.require_current()
        if context.incarnation.id not in await self._catalog.children(records.MASTERS):
            raise Fenced(f"{context.incarnation.id} is no longer in the catalog")
