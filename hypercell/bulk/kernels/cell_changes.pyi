from hypercell.model.kernels.packing import Families

def cell_change_rows(
    cells: bytes, families: Families, are_present: bool
) -> tuple[bytes, list[tuple[int, int, int]]]: ...
