"""The kernels' form of each table, kept so that a statement that is not prepared does not make it again."""

from __future__ import annotations

from hypercell.model.typed_schema import TypedTable
from hypercell.typed.kernels.row_layout import RowLayout

MAX_LAYOUTS = 1024  # then all are forgotten; a plan keeps its own

_layouts: dict[int, RowLayout] = {}  # by the identity of the table, which the layout keeps alive


def layout_of(table: TypedTable) -> RowLayout:
    if (layout := _layouts.get(id(table))) is None:
        if len(_layouts) >= MAX_LAYOUTS:
            _layouts.clear()
        layout = _layouts[id(table)] = RowLayout(table)
    return layout
