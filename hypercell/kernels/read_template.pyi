from hypercell.kernels.row_layout import RowLayout
from hypercell.model.typed_requests import Lookup, Query

class ReadTemplate:
    def __init__(self, layout: RowLayout, query: Query, lookup: Lookup) -> None: ...
