"""The body of a request. cql_wire.pxd has the notation.

    STARTUP   u16 count | (string name | string value)*
    REGISTER  u16 count | string event*
    AUTH_RESPONSE  value token
    QUERY     long string text | options
    PREPARE   long string text | in version 5: i32 flags | string keyspace, with flag 1
    EXECUTE   id | in version 5: id of the result's metadata | options
    BATCH     u8 type | u16 count | ((u8 0 | long string text, or u8 1 | id) | values)* | options

    options = u16 consistency | flags, u8 in version 4 and i32 in 5 | then, for each flag that is set:
              values | i32 page size | value paging state | u16 serial consistency | i64 timestamp | string keyspace
              | u32 now in seconds
    values  = u16 count | value*, or with NAMES (string name | value)*

With the flag CUSTOM_PAYLOAD, a body begins with u16 count | (string | value)*. No key there means anything to us.
Every length is checked when the request is parsed, but values stay in the body until someone asks for them.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport INT64_MIN, int32_t, int64_t, uint8_t

from hypercell.model.kernels.buffer cimport Slice, bytes_of, same, slice_at, slice_of
from hypercell_cqlbroker.kernels cimport cql_wire as wire
from hypercell_cqlbroker.kernels.cql_wire cimport load_big

from hypercell.cql.errors import InvalidRequest, ProtocolError
from hypercell.cql.values import UNSET
from hypercell.model import limits

cdef enum:
    NULL_SIZE = -1
    UNSET_SIZE = -2
    SERIAL = 8
    LOCAL_SERIAL = 9
    LAST_CONSISTENCY = 10
    LAST_BATCH_TYPE = 2
    MAX_LISTED = 64  # options of STARTUP, or events of REGISTER

cdef enum QueryFlag:
    VALUES = 0x01
    SKIP_METADATA = 0x02
    PAGE_SIZE = 0x04
    PAGING_STATE = 0x08
    SERIAL_CONSISTENCY = 0x10
    TIMESTAMP = 0x20
    NAMES = 0x40
    KEYSPACE = 0x80
    NOW = 0x100

cdef size_t MAX_STATEMENT_BYTES = limits.MAX_STATEMENT_BYTES
cdef const uint8_t* NO_VALUES = b"\0\0"


cdef inline const uint8_t* take(Slice* rest, size_t size) except NULL:
    if size > rest.size:
        raise ProtocolError("the message ends before one of its fields does")
    rest.data += size
    rest.size -= size
    return rest.data - size


cdef inline int take_short(Slice* rest) except -1:
    return <int>load_big(take(rest, 2), 2)


cdef inline int32_t take_int(Slice* rest) except? -1:
    return <int32_t>load_big(take(rest, 4), 4)


cdef inline Slice take_id(Slice* rest) except *:
    cdef size_t size = take_short(rest)
    return slice_at(take(rest, size), size)


cdef inline Slice take_text(Slice* rest) except *:
    cdef int32_t size = take_int(rest)
    if size < 0:
        raise ProtocolError(f"a statement has the size {size}")
    cdef Slice text = slice_at(take(rest, size), size)
    if text.size > MAX_STATEMENT_BYTES:
        raise InvalidRequest(f"the statement has {size} bytes, and the limit is {MAX_STATEMENT_BYTES}")
    return text


cdef str decoded(Slice text):
    try:
        return PyUnicode_DecodeUTF8(<const char*>text.data, text.size, NULL)
    except UnicodeDecodeError as error:
        raise ProtocolError(f"a string in the message is not UTF-8, at its byte {error.start}") from None


cdef inline int32_t skip_value(Slice* rest) except? -1:
    cdef int32_t size = take_int(rest)
    if size < UNSET_SIZE:
        raise ProtocolError(f"a value has the size {size}; -1 is null, and -2 is unset")
    take(rest, max(size, 0))
    return size


cdef object take_value(Slice* rest):
    cdef int32_t size = skip_value(rest)
    if size < 0:
        return None if size == NULL_SIZE else UNSET
    return bytes_of(slice_at(rest.data - size, size))


cdef list take_values(Slice* rest):
    return [take_value(rest) for _ in range(take_short(rest))]


cdef Slice skip_values(Slice* rest, bint has_names) except *:
    cdef const uint8_t* start = rest.data
    for _ in range(take_short(rest)):
        if has_names:
            take_id(rest)
        skip_value(rest)
    return slice_at(start, rest.data - start)


cdef int take_consistency(Slice* rest) except -1:
    cdef int level = take_short(rest)
    if level > LAST_CONSISTENCY:
        raise ProtocolError(f"there is no consistency level {level}")
    return level


cdef int take_list_size(Slice* rest) except -1:
    cdef int count = take_short(rest)
    if count > MAX_LISTED:
        raise ProtocolError(f"the message lists {count} options or events, and the limit is {MAX_LISTED}")
    return count


@cython.freelist(256)
cdef class Request:
    """One envelope from a client. If it has an `error`, that is its answer, and only its header's fields are valid."""

    @property
    def timestamp(self):
        return None if self.default_timestamp == INT64_MIN else self.default_timestamp

    def values(self):
        cdef Slice rest = self.arguments
        return take_values(&rest)

    def token(self):
        """Of AUTH_RESPONSE. A null one is empty."""
        cdef Slice rest = self.arguments
        token = take_value(&rest)
        return token if isinstance(token, bytes) else b""

    def wire_values(self):
        """Return the values as they came, from their count on."""
        return bytes_of(self.arguments)

    def wire_batch(self):
        """Return the same for each statement of a batch that has an `id`."""
        cdef Slice rest = self.arguments
        cdef list each = []
        for _ in range(take_short(&rest)):
            take(&rest, 1)
            take_id(&rest)
            each.append(bytes_of(skip_values(&rest, False)))
        return each

    def values_by_name(self):
        """Of two values with one name, the first counts."""
        cdef Slice rest = self.arguments
        cdef dict values = {}
        for _ in range(take_short(&rest)):
            name = decoded(take_id(&rest))
            values.setdefault(name, take_value(&rest))
        return values

    def statements(self):
        """Return each statement of a batch, as its text or its id, with its values."""
        cdef Slice rest = self.arguments
        cdef list statements = []
        for _ in range(take_short(&rest)):
            statement = bytes_of(take_id(&rest)) if take(&rest, 1)[0] else decoded(take_text(&rest))
            statements.append((statement, take_values(&rest)))
        return statements

    cdef int parse(self, bytes body, int flags) except -1:
        cdef Slice rest = slice_of(body)
        self.body = body
        if flags & wire.CUSTOM_PAYLOAD:
            skip_values(&rest, True)
        if self.opcode == wire.EXECUTE:
            self.id = bytes_of(take_id(&rest))
            if self.version >= wire.SEGMENTED_VERSION:
                self.metadata_id = bytes_of(take_id(&rest))
            self.parse_options(&rest)
        elif self.opcode == wire.QUERY:
            self.text = decoded(take_text(&rest))
            self.parse_options(&rest)
        elif self.opcode == wire.BATCH:
            self.parse_batch(&rest)
        elif self.opcode == wire.PREPARE:
            self.text = decoded(take_text(&rest))
            if self.version >= wire.SEGMENTED_VERSION and take_int(&rest) & 1:
                self.keyspace = decoded(take_id(&rest))
        elif self.opcode == wire.STARTUP:
            self.options = {}
            for _ in range(take_list_size(&rest)):
                name = decoded(take_id(&rest)).upper()
                self.options[name] = decoded(take_id(&rest))
        elif self.opcode == wire.REGISTER:
            self.events = [decoded(take_id(&rest)).upper() for _ in range(take_list_size(&rest))]
        elif self.opcode == wire.AUTH_RESPONSE:
            self.arguments = rest
            skip_value(&rest)
        elif self.opcode != wire.OPTIONS:
            raise ProtocolError(f"no request has the opcode {self.opcode}")
        return 0

    cdef int parse_batch(self, Slice* rest) except -1:
        cdef Slice id, first = slice_at(NULL, 0), statements
        cdef bint is_uniform = True
        cdef int kind
        self.batch_type = take(rest, 1)[0]
        if self.batch_type > LAST_BATCH_TYPE:
            raise ProtocolError(f"there is no batch of type {self.batch_type}")
        statements = rest[0]
        for _ in range(take_short(rest)):
            kind = take(rest, 1)[0]
            if kind == 0:
                take_text(rest)
                is_uniform = False
            elif kind == 1:
                id = take_id(rest)
                if first.data == NULL:
                    first = id
                is_uniform = is_uniform and same(id, first)
            else:
                raise ProtocolError(f"a statement in a batch is of kind {kind}; 0 is text, and 1 is a prepared id")
            skip_values(rest, False)
        statements.size -= rest.size
        if is_uniform and first.data != NULL:
            self.id = bytes_of(first)
        self.parse_options(rest)
        self.arguments = statements
        return 0

    cdef int parse_options(self, Slice* rest) except -1:
        self.consistency = take_consistency(rest)
        cdef int flags = take_int(rest) if self.version >= wire.SEGMENTED_VERSION else take(rest, 1)[0]
        self.skips_metadata = flags & SKIP_METADATA != 0
        self.has_names = flags & VALUES != 0 and flags & NAMES != 0
        self.arguments = skip_values(rest, self.has_names) if flags & VALUES else slice_at(NO_VALUES, 2)
        if flags & PAGE_SIZE:
            self.page_size = take_int(rest)
            if self.page_size == 0 and self.opcode != wire.BATCH:
                raise ProtocolError("the page size is 0; for a result in one piece, send none")
        if flags & PAGING_STATE:
            state = take_value(rest)
            self.paging_state = None if state is UNSET else state
        self.serial_consistency = take_consistency(rest) if flags & SERIAL_CONSISTENCY else SERIAL
        self.default_timestamp = INT64_MIN
        if flags & TIMESTAMP:
            self.default_timestamp = <int64_t>load_big(take(rest, 8), 8)
            if self.default_timestamp == INT64_MIN:
                raise ProtocolError(f"a timestamp must be greater than {INT64_MIN}")
        if flags & KEYSPACE:
            self.keyspace = decoded(take_id(rest))
        if flags & NOW:
            self.now = load_big(take(rest, 4), 4)
        self.is_plain = self.id is not None and not (self.is_traced or flags & (NAMES | PAGING_STATE | NOW))
        self.is_plain &= self.serial_consistency in (SERIAL, LOCAL_SERIAL)
        return 0
