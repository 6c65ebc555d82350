from hypercell.rpc.frame_splitter import FrameSplitter
from hypercell.rpc.handshake import Reception
from hypercell.rpc.server import Handlers, RpcServer
from hypercell.runtime.budget import Claim

class Dispatcher(FrameSplitter):
    _server: RpcServer
    _handlers: Handlers
    _reception: Reception | None
    def wants_input(self) -> bool: ...
    def frame_received(self, body: memoryview) -> None: ...
    def claimed_frame_received(self, body: memoryview, claim: Claim) -> None: ...
