# Cassandra's native protocol, versions 4 and 5. Integers are big-endian, except in a segment.
#
#   envelope = u8 version | u8 flags | i16 stream | u8 opcode | i32 size | body     a reply's version has 0x80 set
#   string   = u16 size | UTF-8            long string = i32 size | UTF-8
#   id       = u16 size | bytes            value       = i32 size | bytes           size -1 is null, and -2 is unset
#
# In version 4, a compressed envelope has the flag COMPRESSED. An LZ4 body begins with its plain size, as an i32.
# In version 5, the envelopes after the reply to STARTUP travel in segments, whose integers are little-endian:
#
#   segment  = header | u24 CRC-24 of the header | payload | u32 CRC-32 of the payload as it is sent
#   header   = 3 bytes: 17 bits of payload size | 1 bit SELF_CONTAINED
#   with LZ4 = 5 bytes: 17 bits of payload size | 17 bits of plain size, or 0 if it is plain | 1 bit SELF_CONTAINED
#
# A self-contained segment holds whole envelopes. Any other holds a part of one.

from libc.stdint cimport uint8_t, uint32_t, uint64_t


cdef enum:
    OLDEST_VERSION = 4
    SEGMENTED_VERSION = 5
    NEWEST_VERSION = 5
    REPLY_BIT = 0x80
    HEADER_BYTES = 9

    SIZE_BITS = 17
    MAX_PAYLOAD_BYTES = (1 << 17) - 1
    PLAIN_SEGMENT_HEADER_BYTES = 3
    LZ4_SEGMENT_HEADER_BYTES = 5
    CRC24_BYTES = 3
    CRC32_BYTES = 4
    CRC32_START = 0x44777ED3  # the CRC-32 of the bytes fa 2d 55 ca, which the protocol puts before every payload


cdef enum EnvelopeFlag:
    COMPRESSED = 0x01
    TRACING = 0x02
    CUSTOM_PAYLOAD = 0x04
    WARNING = 0x08


cdef enum Opcode:
    ERROR = 0x00
    STARTUP = 0x01
    OPTIONS = 0x05
    QUERY = 0x07
    RESULT = 0x08
    PREPARE = 0x09
    EXECUTE = 0x0A
    REGISTER = 0x0B
    BATCH = 0x0D
    AUTH_RESPONSE = 0x0F


cdef inline uint64_t load_big(const uint8_t* data, size_t size) noexcept nogil:
    cdef uint64_t number = 0
    cdef size_t at
    for at in range(size):
        number = number << 8 | data[at]
    return number


cdef inline uint64_t load_little(const uint8_t* data, size_t size) noexcept nogil:
    cdef uint64_t number = 0
    cdef size_t at
    for at in range(size):
        number |= <uint64_t>data[at] << 8 * at
    return number


cdef inline uint8_t* put_big(uint8_t* out, uint64_t number, size_t size) noexcept nogil:
    cdef size_t at
    for at in range(size):
        out[at] = <uint8_t>(number >> 8 * (size - 1 - at))
    return out + size


cdef inline uint8_t* put_little(uint8_t* out, uint64_t number, size_t size) noexcept nogil:
    cdef size_t at
    for at in range(size):
        out[at] = <uint8_t>(number >> 8 * at)
    return out + size


cdef inline uint32_t crc24(const uint8_t* data, size_t size) noexcept nogil:
    cdef uint32_t crc = 0x875060
    cdef size_t at
    for at in range(size):
        crc ^= <uint32_t>data[at] << 16
        for _ in range(8):
            crc = (crc << 1) ^ (0x1974F0B if crc & 0x800000 else 0)
    return crc
