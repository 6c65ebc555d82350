from collections import deque
from collections.abc import Callable

from hypercell.cql.results import Result
from hypercell.runtime.budget import Claim
from hypercell_cqlbroker.conversation import Conversation
from hypercell_cqlbroker.groups import Groups
from hypercell_cqlbroker.kernels.cql_decoder import Decoder
from hypercell_cqlbroker.kernels.cql_encoder import Encoder
from hypercell_cqlbroker.kernels.cql_request import Request
from hypercell_cqlbroker.memory import Memory
from hypercell_cqlbroker.statements import Statement
from hypercell_idl.typed_rows import Page

class Pipeline:
    conversation: Conversation
    _receive_buffer: memoryview
    _memory: Memory
    _decoder: Decoder
    _encoder: Encoder
    _input_claim: Claim | None
    _weight: int
    _waiting: deque[Request]
    _input_ended: bool
    _last_word: Request | None
    def __init__(self, memory: Memory, groups: Groups) -> None: ...
    def get_buffer(self, sizehint: int) -> memoryview: ...
    def buffer_updated(self, nbytes: int) -> None: ...
    def regulate_input(self) -> None: ...
    def answer_alike(self, requests: list[Request], statement: Statement, result: Result | None) -> None: ...
    def answer_pages(
        self,
        requests: list[Request],
        statement: Statement,
        pages: list[Page],
        enough: int,
        finish: Callable[[Page], Result | None],
    ) -> None: ...
    def _decode(self) -> None: ...
    def _room_for(self, size: int) -> int: ...
    def _send_gathered(self) -> None: ...
