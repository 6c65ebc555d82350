from hypercell.typed.kernels.row_layout import RowLayout
from hypercell_rangeserver.engine.kernels.terms import Terms

class RowTerms:
    def __init__(self, layout: RowLayout, indexes: tuple[tuple[int, int], ...]) -> None: ...

class StoreTerms(Terms):
    def __init__(self, terms: RowTerms) -> None: ...
