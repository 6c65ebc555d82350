"""Which of an access group's files to merge. Files are listed oldest first, and only neighbours are merged."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from hypercell.model.ranges import StoreFile
from hypercell.model.scanspec import MAX_TIME
from hypercell.model.schema import Family
from hypercell.model.units import SECOND
from hypercell_idl.rangeserver import Credit

SIZE_RATIO = 1.25  # a file joins a run if its size <= SIZE_RATIO * the total size of the newer files
FILES_PER_TIER_LIMIT = 3  # with more than this * min_files files, merge even files that differ in size
MAX_FILES_PER_MERGE = 32  # each takes memory for reading ahead


def files_to_merge(files: Sequence[StoreFile], min_files: int) -> slice | None:
    """Size-tiered: a cell is rewritten only when the file that holds it about doubles, or more."""
    # Files shared with the other half of a split are freed only once both rewrite them.
    if any(file.shared for file in files):
        return slice(0, min(len(files), MAX_FILES_PER_MERGE))
    for stop in range(len(files), min_files - 1, -1):
        start, total = stop - 1, files[stop - 1].cell_bytes
        while start and stop - start < MAX_FILES_PER_MERGE and files[start - 1].cell_bytes <= SIZE_RATIO * total:
            start -= 1
            total += files[start].cell_bytes
        if stop - start >= min_files:
            return slice(start, stop)
    if len(files) > FILES_PER_TIER_LIMIT * min_files:
        sizes = [file.cell_bytes for file in files]
        start = min(range(len(files) - min_files + 1), key=lambda at: sum(sizes[at : at + min_files]))
        return slice(start, start + min_files)
    return None


def file_to_index(files: Sequence[StoreFile], indexes: Collection[tuple[int, int]]) -> slice | None:
    """Return a file that predates an index. Until it is rewritten, queries scan the range."""
    return next((slice(at, at + 1) for at, file in enumerate(files) if not {*indexes} <= {*file.indexes}), None)


def stale_since(files: Iterable[StoreFile]) -> int:
    """Return the time from which a group's files may hold a deleted, overwritten or expired value."""
    return min((file.stale_at or file.first_revision for file in files), default=MAX_TIME)


def expired_files(
    files: Sequence[StoreFile], families: Sequence[Family], now: int, credits: Iterable[Credit] = ()
) -> int:
    """Return how many of the oldest files have wholly expired, and can be dropped without being read.

    An expired cell still matters to newer ones if it is part of a counter, or if it ranked ahead
    of them: under TIME_ORDER DESC, or with a negative timestamp.
    """
    options = [family.options for family in families]
    if any(not each.ttl or each.counter or each.time_order_desc for each in options):
        return 0
    horizon = now - max(each.ttl or 0 for each in options) * SECOND
    horizon = min(
        [horizon, *(max(since, horizon - extra) for since, until, extra in credits if horizon <= until + extra)]
    )
    alive = (at for at, file in enumerate(files) if file.least_timestamp < 0 or file.greatest_timestamp >= horizon)
    return next(alive, len(files))
