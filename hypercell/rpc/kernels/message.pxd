cpdef bytearray frame(object message)
cdef tuple pieces_of(tuple message)
