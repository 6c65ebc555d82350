import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from thriftpy2.protocol.binary import write_val
from thriftpy2.thrift import TType
from thriftpy2.transport.memory import TMemoryBuffer

from hypercell.model.errors import Code, HypercellError
from hypercell.model.kernels.packing import Packer, UnknownFamily, unpack
from hypercell_thriftbroker.kernels.thrift_decode import Form, SentCells
from tests.support.thrift import AUTO, Entry, encoded, idl, serialize, struct_bytes
from tests.support.thrift_strategies import FAMILIES, mutated, packed, seeded, written_entries

TYPES = {
    Form.CELL: (TType.STRUCT, idl.Cell),
    Form.CELL_LIST: (TType.LIST, (TType.STRUCT, idl.Cell)),
    Form.ARRAY: (TType.LIST, TType.STRING),
    Form.ARRAY_LIST: (TType.LIST, (TType.LIST, TType.STRING)),
    Form.SERIALIZED: (TType.BINARY, None),
}
LISTS = {Form.CELL_LIST: "", Form.ARRAY_LIST: "_as_arrays", Form.SERIALIZED: "_serialized"}
SAMPLE = [Entry(b"r", b"a", b"q", b"value", 5), Entry(b"r", b"cf"), Entry(b"s", b"", flag=0)]


def on_wire(form, value):
    buffer = TMemoryBuffer()
    write_val(buffer, TYPES[form][0], value, TYPES[form][1])
    return buffer.getvalue()


def pack_bytes(form, data):
    packer = Packer(FAMILIES)
    SentCells(form, data).pack(packer)
    return packer.take()


def pack(form, value):
    return pack_bytes(form, on_wire(form, value))


def refusal(form, value):
    with pytest.raises(HypercellError) as caught:
        pack(form, value)
    return caught.value.code


@pytest.mark.parametrize("form", LISTS)
@seeded
@given(st.lists(written_entries))
def test_many_cells(form, entries):
    assert pack(form, encoded(LISTS[form], entries)) == packed(entries)


@seeded
@given(written_entries)
def test_one_cell(entry):
    assert pack(Form.CELL, encoded("", [entry])[0]) == packed([entry])
    assert pack(Form.ARRAY, encoded("_as_arrays", [entry])[0]) == packed([entry])


@pytest.mark.parametrize("form", LISTS)
def test_the_cells_before_a_refused_one_stay_in_the_packer(form):
    packer = Packer(FAMILIES)
    with pytest.raises(UnknownFamily):
        SentCells(form, on_wire(form, encoded(LISTS[form], [*SAMPLE, Entry(b"r", b"nope"), *SAMPLE]))).pack(packer)
    assert packer.take() == packed(SAMPLE)


def test_a_struct_inherits_nothing_from_the_one_before():
    bare = idl.Cell(idl.Key(b"s", b"b", revision=9, flag=None))
    assert pack(Form.CELL_LIST, [*encoded("", SAMPLE[:1]), bare]) == packed([SAMPLE[0], Entry(b"s", b"b")])


def test_unknown_fields_of_a_cell_and_its_key_are_skipped():
    extra = struct.pack(">bh", TType.STRUCT, 30) + struct_bytes(idl.ScanSpec(columns=["x"]))
    cell = struct.pack(">bh", TType.STRUCT, 1) + extra + struct_bytes(idl.Key(b"r", b"a")) + extra + b"\0"
    assert pack_bytes(Form.CELL, cell) == packed([Entry(b"r", b"a")])


def test_a_list_of_the_wrong_type_is_refused_unless_it_is_empty():
    assert pack_bytes(Form.ARRAY_LIST, on_wire(Form.CELL_LIST, [])) == b""
    with pytest.raises(HypercellError, match="type in the IDL"):
        pack_bytes(Form.ARRAY_LIST, on_wire(Form.CELL_LIST, encoded("", SAMPLE)))


@pytest.mark.parametrize("size", range(2, 8))
def test_an_array_may_stop_early(size):
    array = [b"r", b"a", b"q", b"v", b"7", b"8", b"2"]
    entry = Entry(*[b"r", b"a", b"q", b"v", 7][:size], **({"flag": 2} if size == 7 else {}))
    assert pack(Form.ARRAY, array[:size]) == packed([entry])


@pytest.mark.parametrize("size", [0, 1, 8])
def test_an_array_of_the_wrong_size(size):
    assert refusal(Form.ARRAY, [b"a"] * size) is Code.BAD_KEY


@pytest.mark.parametrize(
    ("text", "number"),
    [
        (b"", AUTO),
        (b"010", 10),
        (b"0x1F", 31),
        (b" +5", 5),
        (b"-0", 0),
        (b"%d" % AUTO, AUTO),
        (b"%d" % (2**64 - 3), -3),
    ],
)
def test_numbers_in_arrays_are_decimal_or_hex(text, number):
    assert pack(Form.ARRAY, [b"r", b"a", b"", b"", text]) == packed([Entry(b"r", b"a", timestamp=number)])


@pytest.mark.parametrize("slot", [4, 5, 6])
@pytest.mark.parametrize(
    "text", [b"1x", b"0.5", b"0x", b" ", b"1 ", b"1\0", b"%d" % 2**64, b"%d" % -(2**63 + 1), b"0" * 64]
)
def test_a_bad_number_in_an_array(slot, text):
    array = [b"r", b"a", b"", b"", b"1", b"1", b"255"]
    array[slot] = text
    assert refusal(Form.ARRAY, array) is Code.BAD_KEY


def test_an_empty_flag_is_an_insert_and_no_delete_of_the_row():
    assert pack(Form.ARRAY, [b"r", b"a", b"", b"v", b"", b"", b""]) == packed([Entry(b"r", b"a", b"", b"v")])


@pytest.mark.parametrize("flag", [b"4", b"256", b"-1", b"%d" % (2**32 + 255)])
def test_a_bad_flag_in_an_array(flag):
    assert refusal(Form.ARRAY, [b"r", b"a", b"", b"", b"1", b"1", flag]) is Code.BAD_KEY


def serialized(*cells, terminator=b"\1"):
    """Each cell is its control byte and the numbers after it."""
    return b"\1\0\0\0" + b"".join(start + b"r\0a\0\0\0\0\0\0\xff" for start in cells) + terminator


def test_the_control_bits_of_a_serialized_cell():
    one, two = struct.pack("<q", 1), struct.pack("<q", 2)
    buffer = serialized(b"\x60" + one, b"\x00", b"\xc0" + two + one, b"\xd0" + one, b"\xa0" + two, b"\x00")
    assert [cell[4] for cell in unpack(pack(Form.SERIALIZED, buffer), FAMILIES)] == [1, 1, 2, 1, AUTO, AUTO]


@pytest.mark.parametrize(("terminator", "flush"), [(b"\1", False), (b"\3ignored", False), (b"\5", True)])
def test_a_terminator_may_ask_for_a_flush(terminator, flush):
    sent = SentCells(Form.SERIALIZED, on_wire(Form.SERIALIZED, serialized(b"\x20", terminator=terminator)))
    sent.pack(Packer(FAMILIES))
    assert sent.asks_for_flush is flush


@pytest.mark.parametrize(
    ("buffer", "code"),
    [
        (b"\2\0\0\0\1", Code.SERIALIZATION_VERSION_MISMATCH),
        (serialize([Entry(b"", b"a")]), Code.BAD_FORMAT),
        (serialized(b"\x00"), Code.BAD_KEY),
        (b"\1\0\0\0\x20r\0a\0\0\xff\xff\xff\xff\xff\1", Code.SERIALIZATION_INPUT_OVERRUN),
        (serialize([Entry(b"r", b"nope"), *SAMPLE])[:-1], Code.SERIALIZATION_INPUT_OVERRUN),
    ],
)
def test_a_bad_serialized_buffer(buffer, code):
    assert refusal(Form.SERIALIZED, buffer) is code


def test_a_small_buffer_cannot_grow_without_limit():
    assert refusal(Form.SERIALIZED, serialize([Entry(b"r" * 65536, b"a")] * 5000)) is Code.LIMIT_EXCEEDED


def test_every_truncation_of_a_serialized_buffer_is_an_overrun():
    buffer = serialize(SAMPLE)
    assert {refusal(Form.SERIALIZED, buffer[:size]) for size in range(len(buffer))} == {
        Code.SERIALIZATION_INPUT_OVERRUN
    }


@pytest.mark.parametrize("form", LISTS)
def test_every_truncation_of_the_argument_is_malformed(form):
    data = on_wire(form, encoded(LISTS[form], SAMPLE))
    for size in range(len(data)):
        with pytest.raises(ValueError, match="malformed"):
            pack_bytes(form, data[:size])


@pytest.mark.parametrize("form", LISTS)
@seeded
@given(st.data())
def test_mutated_cells_are_refused_or_made_of_the_bytes_sent(form, data):
    argument = data.draw(mutated(st.just(on_wire(form, encoded(LISTS[form], SAMPLE)))))
    try:
        cells = unpack(pack_bytes(form, argument), FAMILIES)
    except (ValueError, HypercellError):
        return
    assert all(text in argument for cell in cells for text in cell[:4])
