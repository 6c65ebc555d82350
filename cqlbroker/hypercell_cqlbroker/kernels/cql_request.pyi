from hypercell.cql.errors import CqlError
from hypercell.cql.values import Value
from hypercell.runtime.budget import Claim

class Request:
    version: int
    stream: int
    opcode: int
    is_traced: bool
    weight: int  # the bytes that it holds, with an allowance for the objects
    error: CqlError | None
    is_fatal: bool  # whether the connection cannot go on after the error
    claim: Claim | None  # for the connection's use

    text: str  # of QUERY and PREPARE
    id: bytes  # of EXECUTE, and of a BATCH that repeats one prepared statement
    is_plain: bool  # it has an `id`, a valid serial level, and no tracing, names, paging state or time of its own
    is_groupable: bool  # it is a plain EXECUTE with no claim; `runs_of` sets this
    metadata_id: bytes | None  # of EXECUTE in version 5
    batch_type: int
    keyspace: str | None
    consistency: int
    serial_consistency: int
    page_size: int  # 0 if none is given
    paging_state: bytes | None
    timestamp: int | None
    now: int | None  # seconds from 1970
    has_names: bool
    skips_metadata: bool
    options: dict[str, str]  # of STARTUP, by names in upper case
    events: list[str]  # of REGISTER, in upper case

    def values(self) -> list[Value]: ...
    def token(self) -> bytes: ...
    def wire_values(self) -> bytes: ...
    def wire_batch(self) -> list[bytes]: ...
    def values_by_name(self) -> dict[str, Value]: ...
    def statements(self) -> list[tuple[str | bytes, list[Value]]]: ...
