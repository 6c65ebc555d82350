from hypercell.typed.kernels.row_layout import RowLayout
from hypercell_rangeserver.engine.kernels.blockreader import Block

def as_writes(blocks: list[Block], layout: RowLayout) -> bytes: ...
