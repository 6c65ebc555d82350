"""Cells for the tests of the Thrift kernels."""

from hypothesis import settings
from hypothesis import strategies as st

from hypercell.model.kernels.packing import Families, Packer
from hypercell.model.schema import AccessGroup, Family, Schema
from tests.support.thrift import AUTO, INSERT, Entry

FAMILIES = Families(Schema((AccessGroup("default", (Family("a", id=1), Family("b", id=2), Family("cf", id=7))),)))

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

_names = st.binary(max_size=6).map(lambda name: name.replace(b"\0", b"0"))
_rows = st.sampled_from([b"r1", b"r2"]) | _names.map(lambda name: b"k" + name)
_timestamps = st.integers(AUTO + 1, 2**63 - 1) | st.sampled_from([0, -1, 2**63 - 1])
_families = st.sampled_from([b"a", b"b", b"cf"])

# Cells as a scan could return them, and as a write could send them.
stored_entries = st.one_of(
    st.builds(Entry, _rows, _families, _names, st.binary(max_size=20), _timestamps, st.just(INSERT)),
    st.builds(Entry, _rows, _families, _names, st.just(b""), _timestamps, st.integers(2, 3)),
    st.builds(Entry, _rows, _families, st.just(b""), st.just(b""), _timestamps, st.just(1)),
    st.builds(Entry, _rows, st.just(b""), st.just(b""), st.just(b""), _timestamps, st.just(0)),
)
_automatic = st.builds(Entry, _rows, _families, _names, st.binary(max_size=20), st.just(AUTO), st.just(INSERT))
written_entries = stored_entries | _automatic

_mutations = st.lists(
    st.tuples(st.integers(0, 10**6), st.integers(0, 255) | st.integers(0, 16)), min_size=1, max_size=4
)


@st.composite
def mutated(draw, originals):
    data = bytearray(draw(originals))
    for place, byte in draw(_mutations):
        data[place % len(data)] = byte
    return bytes(data)


def packed(entries):
    packer = Packer(FAMILIES)
    for entry in entries:
        packer.add(*entry)
    return packer.take()
