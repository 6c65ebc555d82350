from hypercell_cqlbroker.kernels.cql_request import Request
from hypercell_idl.typed_rows import Page

class Metadata:
    id: bytes | None
    width: int
    specs: bytes
    def __init__(self, id: bytes | None, width: int, specs: bytes) -> None: ...

class Encoder:
    size: int
    trace_id: bytes | None
    def start(self, version: int, compression: object) -> None: ...
    def take(self) -> list[bytes]: ...
    def message(self, version: int, stream: int, opcode: int, body: bytes, warnings: bytes | None = None) -> None: ...
    def done(self, request: Request) -> None: ...
    def all_done(self, requests: list[Request]) -> None: ...
    def pages(
        self, requests: list[Request], pages: list[Page], at: int, metadata: Metadata, enough: int, most_bytes: int
    ) -> int: ...
    def rows(
        self,
        request: Request,
        metadata: Metadata,
        count: int,
        data: bytes,
        paging_state: bytes | None = None,
        warnings: bytes | None = None,
    ) -> None: ...
