"""Encodes a request or a reply (see hypercell/rpc/codec.py) as a frame."""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize

from msgspec import Raw, msgpack
from msgspec.structs import astuple, replace

from hypercell.model.limits import KIB

UNCOPIED_BYTES = 128 * KIB
BIN_32 = b"\xc6"  # in MessagePack: a u32 length follows, then that many bytes

cdef object encode_into = msgpack.Encoder().encode_into
cdef dict bulk_fields = {}  # by type; looking for an attribute that is missing is slow


cpdef bytearray frame(object message):
    cdef bytearray data = PyByteArray_FromStringAndSize(NULL, 4)
    encode_into(message, data, 4)
    put_length(data, len(data) - 4)
    return data


def pieces(*message):
    """Encode a frame as buffers for one vectored write. If the last item's `bulk` field is large, it is not copied.

    That item must be an `array_like` struct, and the field must not change until it is sent.
    """
    return pieces_of(message)


cdef tuple pieces_of(tuple message):
    last = message[-1]
    name = bulk_fields.get(type(last), False)
    if name is False:
        name = bulk_fields[type(last)] = getattr(type(last), "bulk", None)
    bulk = b"" if name is None else getattr(last, name)
    if len(bulk) < UNCOPIED_BYTES:
        return (frame(message),)
    later_fields = astuple(last)[last.__struct_fields__.index(name) + 1 :]
    tail = b"".join(map(msgpack.encode, later_fields))
    head = frame((*message[:-1], replace(last, **{name: Raw(BIN_32 + int.to_bytes(len(bulk), 4))})))
    put_length(head, len(head) - 4 + len(bulk))
    return (head[: -len(tail)], bulk, tail) if tail else (head, bulk)  # asyncio would spin on an empty piece


cdef inline int put_length(bytearray data, size_t length) except -1:
    cdef unsigned char* out = <unsigned char*>PyByteArray_AS_STRING(data)
    if length >> 32:
        raise OverflowError("a message takes 4 GiB or more")
    out[0], out[1], out[2], out[3] = length >> 24, length >> 16 & 0xff, length >> 8 & 0xff, length & 0xff
    return 0
