# CellsSerialized, version 1. Integers are little-endian.
#
#   buffer = i32 version | cell* | u8 terminator
#   cell   = u8 control | [i64 timestamp] | [i64 revision] | row 00 | family 00 | qualifier 00
#            i32 value size | value | u8 key flag
#
# An empty row repeats the one before it in the same buffer.

cdef enum:
    SERIALIZED_VERSION = 1

    # The bits of a terminator.
    END_OF_BUFFER = 0x01
    END_OF_SCAN = 0x02
    FLUSH = 0x04

    # The bits of a control byte. With neither timestamp bit, a cell has the timestamp of the one before it.
    REVISION_IS_TIMESTAMP = 0x10  # no revision follows, whatever HAS_REVISION says
    ASSIGN_TIMESTAMP = 0x20
    HAS_TIMESTAMP = 0x40
    HAS_REVISION = 0x80
