from hypercell.cql.session import Session
from hypercell_cqlbroker.kernels.cql_request import Request
from hypercell_cqlbroker.statements import Statement

class Groups:
    def add(self, session: Session, statement: Statement, run: list[Request], is_alone: bool) -> None: ...
