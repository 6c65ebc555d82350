"""The compiled half of `FrameReader` (frame_reader.py): the frames that arrive whole."""

from hypercell.model.kernels.buffer cimport Slice, bytes_of, slice_at, slice_of, slice_of_view


cdef class FrameSplitter:
    """A compiled subclass overrides `take_frame`, and then a small frame runs no Python on its way in."""

    def __cinit__(self):
        self._part_of_length = b""

    def get_buffer(self, sizehint):
        return self._room

    def buffer_updated(self, size_t nbytes):
        self.receive(nbytes)

    cdef int receive(self, size_t size) except -1:
        cdef list bodies = []
        if self._poller is not None:
            self._poller.on_received()
        if self._unfinished is not None:
            (<object>self)._continue_frame(size)
            return 0
        rest = cut_frames(self._part_of_length, self._receive_buffer, size, self._max_frame_bytes, bodies)
        for body in bodies:
            self.take_frame(body)
        if rest or self._part_of_length:
            (<object>self)._begin_frame(rest)
        return 0

    cdef int take_frame(self, bytes body) except -1:
        (<object>self).frame_received(memoryview(body))
        return 0


cdef bytes cut_frames(bytes earlier, landing, size_t size, size_t max_length, list bodies):
    """Cut `earlier` and the first `size` bytes of a view from `room_for` into frames, up to one that is too long.

    Add a copy of each body to `bodies`, and return the bytes that are left.
    """
    if type(landing) is not memoryview or size > slice_of_view(landing).size:
        raise ValueError("the bytes are not in the view")
    cdef Slice rest = slice_at(slice_of_view(landing).data, size)
    cdef size_t length
    if earlier:
        earlier += bytes_of(rest)
        rest = slice_of(earlier)
    while rest.size >= 4:
        length = <size_t>rest.data[0] << 24 | <size_t>rest.data[1] << 16 | <size_t>rest.data[2] << 8 | rest.data[3]
        if length > min(max_length, rest.size - 4):
            break
        bodies.append(bytes_of(slice_at(rest.data + 4, length)))
        rest = slice_at(rest.data + 4 + length, rest.size - 4 - length)
    return bytes_of(rest)
