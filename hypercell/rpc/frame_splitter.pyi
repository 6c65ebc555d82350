from hypercell.rpc.polling import Poller

class FrameSplitter:
    _max_frame_bytes: int
    _receive_buffer: memoryview
    _room: memoryview
    _part_of_length: bytes
    _unfinished: memoryview | None
    _poller: Poller | None
    def get_buffer(self, sizehint: int) -> memoryview: ...
    def buffer_updated(self, nbytes: int) -> None: ...
