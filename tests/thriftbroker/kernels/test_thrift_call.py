import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from thriftpy2.thrift import TType

from hypercell.model.errors import Code, HypercellError
from hypercell.model.limits import MAX_NESTING
from hypercell_thriftbroker.kernels.thrift_call import Call, check_struct
from tests.support.thrift import SERVICE, idl, message, parse_reply, struct_bytes
from tests.support.thrift_strategies import mutated, seeded

I64, I32, STRING, BOOL = ((kind, "default", None) for kind in (TType.I64, TType.I32, TType.STRING, TType.BOOL))
RAW_STRUCT = (TType.STRUCT, "default", bytes)
HEADER = message("status")[:-1]
SPEC = idl.ScanSpec([idl.RowInterval("a", True, "b")], columns=["f", "g:h"], start_time=5)
SCAN = message("get_cells", 1, "t", SPEC)

i32s, i64s = st.integers(-(2**31), 2**31 - 1), st.integers(-(2**63), 2**63 - 1)


def field(kind, number, value):
    return struct.pack(">bh", kind, number) + value


@seeded
@given(i64s, st.binary(), i32s, i32s, i32s, st.booleans())
def test_plain_arguments_are_those_that_thriftpy2_sent(ns, name, flags, interval, sequence, strict):
    call = Call(message("mutator_open", ns, name, flags, interval, sequence=sequence, strict=strict))
    assert call.name == b"mutator_open"
    assert call.arguments((I64, STRING, I32, I32)) == [ns, name, flags, interval]
    result = SERVICE.mutator_open_result(success=ns)
    assert parse_reply(call.reply(struct_bytes(result))) == ("mutator_open", sequence, result)


@pytest.mark.parametrize("flag", [False, True])
def test_a_bool(flag):
    assert Call(message("namespace_drop", "n", flag)).arguments((STRING, BOOL))[1] is flag


def test_a_struct_is_handed_to_its_decoder():
    assert Call(memoryview(b"..." + SCAN)[3:]).arguments((I64, STRING, RAW_STRUCT)) == [1, b"t", struct_bytes(SPEC)]


def test_an_exception_has_its_own_message_type():
    assert Call(message("status")).reply(b"\0", exception=True)[4:8] == b"\x80\x01\x00\x03"


def test_a_missing_or_mistyped_plain_argument_takes_its_default():
    assert Call(message("error_get_text", 7)).arguments((I64, STRING, RAW_STRUCT)) == ["default"] * 3


def test_a_mistyped_struct_is_refused():
    with pytest.raises(HypercellError, match="argument 1") as caught:
        Call(message("error_get_text", 7)).arguments((RAW_STRUCT,))
    assert caught.value.code is Code.INVALID_ARGUMENT


def test_unknown_fields_of_every_type_are_skipped():
    text = struct.pack(">i", 2) + b"hi"
    unknown = [
        field(TType.BOOL, 9, b"\1"),
        field(TType.BYTE, 0, b"\1"),
        field(TType.I16, -1, b"\0\1"),
        field(TType.DOUBLE, 257, bytes(8)),
        field(TType.MAP, 9, struct.pack(">bbi", TType.STRING, TType.I32, 1) + text + bytes(4)),
        field(TType.SET, 9, struct.pack(">bi", TType.STRING, 2) + text + text),
        field(TType.STRUCT, 9, struct_bytes(SPEC)),
    ]
    assert Call(HEADER + b"".join(unknown) + field(TType.STRING, 1, text) + b"\0").arguments((STRING,)) == [b"hi"]


@pytest.mark.parametrize("kind", [TType.STRUCT, TType.LIST])
def test_nesting_is_limited(kind):
    def nested(levels):
        if kind == TType.STRUCT:
            return HEADER + field(kind, 9, b"") * (levels - 1) + b"\0" * levels
        return HEADER + field(kind, 9, struct.pack(">bi", kind, 1) * (levels - 2) + bytes(5)) + b"\0"

    assert Call(nested(MAX_NESTING)).arguments(()) == []
    for levels in (MAX_NESTING + 1, 1_000_000):
        with pytest.raises(ValueError, match="nested too deeply"):
            Call(nested(levels)).arguments(())


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (b"\x80\x02" + SCAN[2:], "not a call"),
        (b"\x80\x01\x00\x02" + SCAN[4:], "not a call"),
        (b"\x80\x01\x00\x01" + struct.pack(">i", 300) + bytes(305), "not a call"),
        (HEADER + field(TType.STRING, 1, struct.pack(">i", -1)) + b"\0", "length"),
        (HEADER + field(TType.LIST, 1, struct.pack(">bi", TType.STRUCT, 2**31 - 1)) + b"\0", "length"),
        (HEADER + field(TType.LIST, 1, struct.pack(">bi", TType.VOID, 1)) + b"\0", "type is unknown"),
        (HEADER + field(TType.BINARY, 1, bytes(4)) + b"\0", "type is unknown"),
        (SCAN + b"\0", "follow its end"),
    ],
)
def test_malformed_messages(body, problem):
    with pytest.raises(ValueError, match=problem):
        Call(body).arguments(())


def test_every_truncation_is_malformed():
    for size in range(len(SCAN)):
        with pytest.raises(ValueError, match="malformed"):
            Call(SCAN[:size]).arguments((I64, STRING, RAW_STRUCT))


@seeded
@given(mutated(st.just(SCAN)))
def test_a_mutated_message_is_refused_or_yields_only_its_own_bytes(body):
    try:
        values = Call(body).arguments((I64, STRING, RAW_STRUCT))
    except (ValueError, HypercellError):
        return
    assert all(value in body for value in values if isinstance(value, bytes))


MAP_OF_STRUCTS = {1: (TType.MAP, ((TType.STRING, None), (TType.STRUCT, {1: (TType.STRING, None)})))}


def test_a_struct_may_hold_only_so_many_values():
    schema = struct_bytes(idl.Schema({"g": idl.AccessGroupSpec("g")}))
    check_struct(schema, MAP_OF_STRUCTS, 5)  # itself, the map, a key, a struct and its name
    with pytest.raises(HypercellError, match="too many"):
        check_struct(schema, MAP_OF_STRUCTS, 4)


def test_a_string_cannot_pose_as_a_struct_in_a_map():
    strings = struct.pack(">bbiii", TType.STRING, TType.STRING, 1, 0, 0)
    check_struct(field(TType.MAP, 2, strings) + b"\0", MAP_OF_STRUCTS, 100)  # an unknown field may hold anything
    with pytest.raises(HypercellError, match="does not hold the type"):
        check_struct(field(TType.MAP, 1, strings) + b"\0", MAP_OF_STRUCTS, 100)
