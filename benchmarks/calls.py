"""The cost of coding one internal call: as MessagePack, and as the same struct through thriftpy2's Cython codec."""

import io
import timeit
from functools import partial

import thriftpy2
from thriftpy2.protocol import TCyBinaryProtocolFactory
from thriftpy2.utils import deserialize, serialize

from hypercell.rpc.codec import request_decoder
from hypercell.rpc.kernels.message import frame
from hypercell_idl.rangeserver import Durability, Write

STRUCT = """struct Write {
    1: string range, 2: i64 generation, 3: i64 writer, 4: i64 number, 5: i64 sent, 6: i32 durability, 7: binary cells
}"""


def main() -> None:
    struct = thriftpy2.load_fp(io.StringIO(STRUCT), "calls_thrift").Write
    protocol, decode = TCyBinaryProtocolFactory(), request_decoder([Write]).decode

    def as_msgpack(*fields: object) -> object:
        return decode(memoryview(frame((1, Write(*fields))))[4:])

    def as_thrift(*fields: object) -> object:
        return deserialize(struct(), serialize(struct(*fields), protocol), protocol)

    for size, number in ((150, 20_000), (1_000_000, 200)):
        fields = "0123456789abcdef", 2**60, 2**62, 1, 2**60, Durability.SYNC, bytes(size)
        for code in (as_msgpack, as_thrift):
            seconds = min(timeit.repeat(partial(code, *fields), number=number, repeat=3)) / number
            print(f"{size} bytes of cells, {code.__name__}: {seconds * 1e6:.1f} µs")


if __name__ == "__main__":
    main()
