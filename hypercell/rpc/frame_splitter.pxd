from hypercell.rpc.polling cimport Poller


cdef class FrameSplitter:
    cdef public size_t _max_frame_bytes
    cdef public object _receive_buffer
    cdef public object _room  # where the next bytes go
    cdef public bytes _part_of_length
    cdef public object _unfinished  # the buffer of the incomplete frame's body, or None
    cdef public Poller _poller  # None on a thread that has no event loop

    cdef int receive(self, size_t size) except -1
    cdef int take_frame(self, bytes body) except -1
