"""Deletes an interval of rows with one log entry, and without reading them."""

from __future__ import annotations

from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.model.limits import MAX_KEY_BYTES
from hypercell.model.range_deletes import RangeDelete
from hypercell_idl.rangeserver import DeleteRows, Durability
from hypercell_rangeserver.engine.kernels.rowchange import blank
from hypercell_rangeserver.lifecycle.range import Range
from hypercell_rangeserver.log.format import Entry
from hypercell_rangeserver.serving.writes import PendingWrite


def delete_rows(range: Range, call: DeleteRows) -> object:
    """Return a future of the answer."""
    if call.start >= call.stop or max(len(call.start), len(call.stop)) > MAX_KEY_BYTES + 1:
        raise HypercellError(Code.INVALID_ARGUMENT, "the interval to delete is empty, or a bound of it is over 64 KiB")
    if call.start <= range.tree.start or call.stop > range.tree.end + b"\0":
        raise Unavailable(Code.NOT_SERVING, "the interval is not in this range")
    return PendingDelete(range, call, RangeDelete(call.start, call.stop, range.host.clock.now() + 1)).done


class PendingDelete(PendingWrite):
    """Until the log has it, a no-op cell holds its revision in the cell cache. So there is nothing to retract."""

    def __init__(self, range: Range, call: DeleteRows, delete: RangeDelete) -> None:
        entry = Entry(range.id, call.writer, call.number, call.first_sent, delete.revision, delete.packed())
        super().__init__(range, entry, delete.revision, Durability.SYNC)
        self.reply = 0
        self._delete = delete
        range.pending.range_deletes.append(delete)

    def insert(self) -> None:
        start, stop, revision = self._delete
        self._range.tree.make_way_for(self._delete)
        self._range.tree.insert(blank(start + stop, revision))  # whose size stands for the tombstone's memory

    def settle(self, error: HypercellError | None) -> None:
        self._range.pending.range_deletes.popleft()
        if error is None and self._cache and not self._range.tree.closed:
            self._range.tree.delete_rows(self._cache, self._delete)
        super().settle(error)
