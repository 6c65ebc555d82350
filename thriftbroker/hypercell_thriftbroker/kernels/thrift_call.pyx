"""A Thrift call: its header, its arguments, and the frame of its reply.

    message = u16 0x8001 | u8 0 | u8 type | string method | i32 sequence | struct
           or string method | u8 type | i32 sequence | struct          from old clients

Bytes that are not such a message raise ValueError.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint32_t

from hypercell.model.kernels.buffer cimport Slice, bytes_of, copy_to, slice_of, slice_of_view, view_of
from hypercell_thriftbroker.kernels.thrift_wire cimport (
    BOOL, I32, I64, MAP, MAX_NESTING, STOP, STRING, STRUCT, malformed, put_i32, put_string, skip, take, take_byte,
    take_count, take_field, take_i32, take_i64, take_string,
)

from hypercell.model.errors import Code, HypercellError

cdef enum:
    MAX_PARAMETERS = 8
    MAX_METHOD_NAME_BYTES = 256

cdef uint32_t VERSION_1 = 0x80010000U


@cython.final
cdef class Call:
    def __cinit__(self, frame):
        cdef Slice rest, name
        cdef int kind
        self.frame = frame if type(frame) is bytes else view_of(frame)
        rest = slice_of(frame) if type(frame) is bytes else slice_of_view(self.frame)
        if rest.size and rest.data[0] & 0x80:
            kind = <uint32_t>take_i32(&rest) ^ VERSION_1
            take_string(&rest, &name)
        else:
            take_string(&rest, &name)
            kind = take_byte(&rest)
        if kind != CALL or name.size > MAX_METHOD_NAME_BYTES:
            malformed("it is not a call")
        self.name, self.sequence = bytes_of(name), take_i32(&rest)
        self.fields = rest

    def arguments(self, tuple parameters not None):
        """Check the whole message, and return its arguments 1, 2, ... in a list.

        A parameter is (wire type, default, decode). `decode` is None for a bool, i32, i64 or
        string, and is otherwise given a view of the value's bytes. This lets go of the frame, so it works only once.
        """
        cdef Argument[MAX_PARAMETERS] found
        cdef Py_ssize_t index, start, count = len(parameters)
        cdef int kind
        if count > MAX_PARAMETERS:
            raise TypeError("too many parameters")
        with nogil:
            find_arguments(self.fields, found, count)
        values, view = [], view_of(self.frame)
        for index in range(count):
            kind, value, decode = <tuple?>parameters[index]
            if found[index].kind == kind and decode is None:
                value = scalar(found[index])
            elif found[index].kind == kind:
                start = found[index].value.data - slice_of_view(view).data
                value = decode(view[start : start + found[index].value.size])
            elif found[index].kind != STOP and decode is not None:
                # Thrift would use the default, and so silently drop the cells of a write.
                raise HypercellError(Code.INVALID_ARGUMENT, f"argument {index + 1} does not have the type in the IDL")
            values.append(value)
        self.frame, self.fields.size = None, 0
        return values

    def reply(self, bytes result, bint exception=False):
        """Return the frame that answers with an encoded struct: the method's result, or a TApplicationException."""
        cdef Slice encoded = slice_of(result)
        cdef uint8_t* body
        message = self.new_message(EXCEPTION if exception else REPLY, encoded.size, 0, &body)
        copy_to(body, encoded)
        return message

    cdef bytes empty_reply(self):
        """Return the frame that answers a method which has no result."""
        cdef uint8_t* body
        message = self.new_message(REPLY, 1, 0, &body)
        body[0] = STOP
        return message

    cdef bytes new_message(self, int kind, size_t body_size, size_t sent_apart, uint8_t** body):
        """Allocate a frame. The caller writes its struct at `body`, except the last `sent_apart` bytes."""
        cdef Slice name = slice_of(self.name)
        cdef size_t size = 12 + name.size + body_size
        cdef bytes message = PyBytes_FromStringAndSize(NULL, 4 + size)
        cdef uint8_t* out = put_i32(<uint8_t*>PyBytes_AS_STRING(message), size + sent_apart)
        body[0] = put_i32(put_string(put_i32(out, VERSION_1 | kind), name), self.sequence)
        return message


cdef int find_arguments(Slice rest, Argument* found, Py_ssize_t count) except -1 nogil:
    cdef int index, field = 0, kind
    cdef Slice value
    for index in range(count):
        found[index].kind = STOP
    kind = take_field(&rest, &field)
    while kind:
        value = rest
        skip(&rest, kind, 1)
        value.size -= rest.size
        if 1 <= field <= count:
            found[field - 1].kind, found[field - 1].value = kind, value
        kind = take_field(&rest, &field)
    if rest.size:
        malformed("bytes follow its end")
    return 0


cdef object scalar(Argument argument):
    cdef Slice text
    if argument.kind == STRING:
        take_string(&argument.value, &text)
        return bytes_of(text)
    if argument.kind == I64:
        return take_i64(&argument.value)
    if argument.kind == I32:
        return take_i32(&argument.value)
    if argument.kind == BOOL:
        return take_byte(&argument.value) != 0
    raise TypeError(f"a parameter of type {argument.kind} needs a decoder")


def check_struct(encoded, dict shape not None, Py_ssize_t max_values):
    """Make sure that thriftpy2 can decode a struct safely, and without making too many objects.

    thriftpy2 trusts lengths, and reads some containers by the IDL's types and not by those that
    were sent, so it could find a length where `skip` saw none.

    The shape of a struct maps field ids to (wire type, shape). That of a container is a tuple of
    one such pair, or two for a map. That of anything else is None.
    """
    view = view_of(encoded)
    cdef Slice rest = slice_of_view(view)
    check_value(&rest, STRUCT, shape, 1, &max_values)


cdef int check_value(Slice* rest, int kind, object shape, int level, Py_ssize_t* allowance) except -1:
    allowance[0] -= 1
    if allowance[0] < 0:
        raise HypercellError(Code.LIMIT_EXCEEDED, "a struct has too many fields and elements; use several calls")
    if shape is None or level >= MAX_NESTING:
        return skip(rest, kind, level)
    if kind == STRUCT:
        return check_fields(rest, shape, level + 1, allowance)
    return check_elements(rest, 2 if kind == MAP else 1, shape, level + 1, allowance)


cdef int check_fields(Slice* rest, dict shape, int level, Py_ssize_t* allowance) except -1:
    cdef int field = 0
    cdef int kind = take_field(rest, &field)
    while kind:
        declared, inner = shape.get(field, (STOP, None))
        check_value(rest, kind, inner if kind == declared else None, level, allowance)
        kind = take_field(rest, &field)
    return 0


cdef int check_elements(Slice* rest, int parts, tuple shape, int level, Py_ssize_t* allowance) except -1:
    cdef const uint8_t* kinds = take(rest, parts)
    cdef int part
    for _ in range(take_count(rest)):
        for part in range(parts):
            declared, inner = shape[part]
            if kinds[part] != declared:
                raise HypercellError(Code.INVALID_ARGUMENT, "a list or map does not hold the type in the IDL")
            check_value(rest, kinds[part], inner, level, allowance)
    return 0
