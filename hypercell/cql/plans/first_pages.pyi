from hypercell.cql.plans.shortcuts import E, Group
from hypercell.typed.kernels.read_template import ReadTemplate
from hypercell.typed.rows import TypedRows

class FirstPages:
    def __init__(self, template: ReadTemplate, limit: int, limit_marker: int, has_replicas: bool) -> None: ...
    def start(self, rows: TypedRows, group: Group[E]) -> None: ...
