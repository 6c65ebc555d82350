from hypercell_rangeserver.engine.kernels.merge import Cursor
from hypercell_rangeserver.engine.layout import Group
from hypercell_rangeserver.engine.read_view import ReadView

def add_group_cursors(
    cursors: list[Cursor], view: ReadView, group: Group, families: list[int], only_row: bytes | None, is_bulk: bool
) -> bool: ...
