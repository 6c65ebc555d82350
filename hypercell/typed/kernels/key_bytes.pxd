# The pieces of which byte-comparable keys are made: tags, integers and strings.
#
# Every byte lies between 01 and fe. So a key holds no NUL, inverting its bytes reverses its order and keeps them in
# that range, and ff sorts after whatever may follow a prefix.
#
#   digit    40 + seven bits
#   integer  80 + the number of digits | the digits, without leading zeros. A negative n is the inverse of -1 - n.
#   string   its bytes | 01, with 00, 01 and 02 written as 02 01, 02 02 and 02 03, and fe and ff as fe 01 and fe 02

from libc.stdint cimport int64_t, uint8_t, uint64_t

from hypercell.model.kernels.buffer cimport Buffer, Slice, extend


cdef extern from *:
    int __builtin_clzll(unsigned long long) nogil


cdef enum:
    STOP = 0x01  # ends a string or a sequence
    LOW_ESCAPE = 0x02
    HIGH_ESCAPE = 0xfe
    DIGIT = 0x40
    ZERO = 0x80
    AFTER = 0xff
    INVERTED = 0xff
    MAX_KEY_VALUE_BYTES = 0xffff  # of a partition key, or of all the columns of a clustering key, before encoding


# Reads a key. Past its end it gives 0, which no key holds, so reading never fails and the caller tests `damaged` once.
cdef struct KeyReader:
    const uint8_t* at
    const uint8_t* end
    uint8_t mask  # INVERTED within a descending column
    bint damaged


cdef inline KeyReader read_key(Slice key) noexcept nogil:
    return KeyReader(key.data, key.data + key.size, 0, False)


cdef inline uint8_t peek_byte(const KeyReader* key) noexcept nogil:
    return key.at[0] ^ key.mask if key.at < key.end else 0


cdef inline uint8_t take_byte(KeyReader* key) noexcept nogil:
    if key.at == key.end:
        key.damaged = True
        return 0
    key.at += 1
    return key.at[-1] ^ key.mask


cdef inline int put_byte(Buffer* out, uint8_t byte) except -1 nogil:
    extend(out, 1)[0] = byte
    return 0


cdef inline void invert_from(Buffer* out, size_t start) noexcept nogil:
    cdef uint8_t* data = out.data
    cdef size_t at
    for at in range(start, out.size):
        data[at] ^= INVERTED


cdef inline void store_digits(uint8_t* out, uint64_t number, size_t count, uint8_t mask) noexcept nogil:
    while count:
        count -= 1
        out[count] = <uint8_t>(DIGIT + (number & 0x7f)) ^ mask
        number >>= 7


cdef inline uint64_t take_digits(KeyReader* key, size_t count, uint8_t mask) noexcept nogil:
    cdef uint64_t number = 0
    cdef uint8_t digit, seen = 0
    cdef size_t at
    if count > <size_t>(key.end - key.at):
        key.damaged = True
        return 0
    for at in range(count):
        digit = <uint8_t>((key.at[at] ^ key.mask ^ mask) - DIGIT)
        number, seen = number << 7 | digit, seen | digit
    key.at += count
    key.damaged |= seen >> 7
    return number


cdef inline int put_integer(Buffer* out, int64_t number) except -1 nogil:
    cdef uint8_t mask = INVERTED if number < 0 else 0
    cdef uint64_t magnitude = ~number if number < 0 else number
    cdef size_t count = (70 - __builtin_clzll(magnitude)) // 7 if magnitude else 0
    cdef uint8_t* data = extend(out, 1 + count)
    data[0] = <uint8_t>(ZERO + count) ^ mask
    store_digits(data + 1, magnitude, count, mask)
    return 0


cdef inline int64_t take_integer(KeyReader* key) noexcept nogil:
    cdef uint8_t tag = take_byte(key), mask = INVERTED if tag < ZERO else 0
    cdef size_t count = (tag ^ mask) - ZERO
    cdef int64_t magnitude = <int64_t>take_digits(key, count, mask)
    key.damaged |= count > 9
    return ~magnitude if mask else magnitude


cdef inline int put_string(Buffer* out, Slice text) except -1 nogil:
    cdef uint8_t* data = extend(out, 2 * text.size + 1)
    cdef uint8_t byte
    cdef size_t at
    for at in range(text.size):
        byte = text.data[at]
        if LOW_ESCAPE < byte < HIGH_ESCAPE:
            data[0] = byte
            data += 1
        else:
            data[0] = LOW_ESCAPE if byte <= LOW_ESCAPE else HIGH_ESCAPE
            data[1] = byte + 1 if byte <= LOW_ESCAPE else byte - HIGH_ESCAPE + 1
            data += 2
    data[0] = STOP
    out.size = data + 1 - out.data
    return 0


cdef inline int take_string(KeyReader* key, Buffer* out) except -1 nogil:
    cdef KeyReader local = key[0]  # which the compiler can keep in registers
    cdef uint8_t* data = extend(out, local.end - local.at)
    cdef uint8_t byte, escaped
    while (byte := take_byte(&local)) > STOP:
        if byte == LOW_ESCAPE or byte >= HIGH_ESCAPE:
            escaped = take_byte(&local) - 1
            local.damaged |= escaped > (2 if byte == LOW_ESCAPE else 1) or byte == AFTER
            byte = escaped if byte == LOW_ESCAPE else HIGH_ESCAPE + escaped
        data[0] = byte
        data += 1
    local.damaged |= byte != STOP
    key[0], out.size = local, data - out.data
    return 0
