"""The kernels that decode requests and encode replies, against a client in plain Python."""

import random

import pytest

from hypercell.cql import errors
from hypercell.cql.values import UNSET
from hypercell.model.limits import KIB, MAX_FRAME_BYTES, MAX_STATEMENT_BYTES, MIB
from hypercell.runtime.budget import FREE_BYTES
from hypercell_cqlbroker import messages
from hypercell_cqlbroker.compression import COMPRESSIONS
from hypercell_cqlbroker.kernels.cql_decoder import Decoder
from hypercell_cqlbroker.kernels.cql_encoder import Encoder
from tests.support import cql_wire as wire
from tests.support.cql_wire import DIALECTS, HEADER, Dialect, Prepared

every_dialect = pytest.mark.parametrize(("version", "compression"), DIALECTS)
STATEMENT = Prepared(b"i" * 16, b"m" * 16)
PLENTY = 2**40


def started(dialect):
    decoder = Decoder()
    decoder.start(dialect.version, COMPRESSIONS[dialect.version].get(dialect.compression))
    return decoder


def decode_all(decoder, pieces):
    """Grant whatever room it wants."""
    requests, room = [], 0
    for piece in pieces:
        decoder.feed(piece)
        while (some := decoder.decode(PLENTY, room)) or decoder.wanted_room:
            requests, room = requests + some, 0 if some else decoder.wanted_room
    return requests


def decode(dialect, *requests, flags=0):
    envelopes = [dialect.envelope(request, stream, flags) for stream, request in enumerate(requests)]
    return decode_all(started(dialect), [dialect.framed(envelopes)])


def cut(rng, data):
    at = 0
    while at < len(data):
        yield data[at : (at := at + rng.choice([1, 2, 9, 100, 5000, 64 * KIB]))]


@every_dialect
def test_requests_of_every_size_however_the_stream_is_cut(version, compression):
    rng, dialect = random.Random(1), Dialect(version, compression)
    sizes = [0, 1, 1000, 300 * KIB, 3 * MIB, *range(FREE_BYTES - 50, FREE_BYTES - 20), *range(131_010, 131_050)]
    sent = [rng.choice([rng.randbytes, bytes])(size) for size in rng.sample(sizes, len(sizes))]
    data = dialect.framed([dialect.envelope(dialect.execute(STATEMENT, [each]), at) for at, each in enumerate(sent)])
    decoder = started(dialect)
    requests = decode_all(decoder, cut(rng, data))
    assert [(request.stream, request.values()) for request in requests] == [(at, [v]) for at, v in enumerate(sent)]
    assert decoder.is_empty


@every_dialect
def test_replies_of_every_size(version, compression):
    rng, dialect, encoder = random.Random(2), Dialect(version, compression), Encoder()
    encoder.message(version, 0, wire.READY, b"")
    encoder.start(version, COMPRESSIONS[version].get(compression))
    sizes = [0, 1, 1000, 16 * KIB, 260_096 - 9, 3 * MIB, *range(130_025, 130_050)]
    sent = [(rng.randbytes(size), ["w" * 4000] * rng.choice([0, 0, 1, 40])) for size in rng.sample(sizes, len(sizes))]
    for stream, (body, warnings) in enumerate(sent):
        encoder.message(version, stream, wire.RESULT, body, messages.warnings(warnings))
    _, *replies = dialect.replies(b"".join(encoder.take()))
    assert [(reply.stream, reply.body, reply.warnings) for reply in replies] == [(n, *s) for n, s in enumerate(sent)]
    assert (encoder.size, encoder.take()) == (0, [])


def test_every_option():
    dialect = Dialect(5)
    given = {"consistency": 6, "page_size": 7, "paging_state": b"p", "serial_consistency": 9, "timestamp": -5}
    given |= {"keyspace": "kß", "now": 2**32 - 1}
    full, bare = decode(dialect, dialect.query("é", [b"", None, UNSET], skip_metadata=True, **given), dialect.query(""))
    assert {name: getattr(full, name) for name in given} == given
    assert (full.text, full.values(), full.skips_metadata) == ("é", [b"", None, UNSET], True)
    assert [getattr(bare, name) for name in given] == [1, 0, None, 8, None, None, None]
    assert (bare.values(), bare.skips_metadata, bare.has_names) == ([], False, False)


def test_named_values_and_a_custom_payload():
    dialect = Dialect(4)
    opcode, body = dialect.execute(STATEMENT, {"a": b"1", "b": None})
    [request] = decode(dialect, (opcode, wire.value_list({"k": b"v", "n": None}) + body), flags=wire.CUSTOM_PAYLOAD)
    assert (request.id, request.has_names, request.values_by_name()) == (STATEMENT.id, True, {"a": b"1", "b": None})


def test_a_batch_has_an_id_only_if_it_repeats_one_statement():
    dialect, other = Dialect(4), Prepared(b"o" * 16)
    batches = [[(STATEMENT, [b"1"])] * 2, [(STATEMENT, []), (other, [])], [(STATEMENT, []), ("text", [None])], []]
    requests = decode(dialect, *(dialect.batch(batch, wire.COUNTER, timestamp=3) for batch in batches))
    assert [request.id for request in requests] == [STATEMENT.id, None, None, None]
    assert requests[2].statements() == [(STATEMENT.id, []), ("text", [None])]
    assert {(request.batch_type, request.timestamp) for request in requests} == {(wire.COUNTER, 3)}


V4 = Dialect(4)


@pytest.mark.parametrize(
    ("request_", "error", "cause"),
    [
        ((wire.QUERY, b""), errors.ProtocolError, "ends before"),
        ((wire.QUERY, b"\xff\xff\xff\xff"), errors.ProtocolError, "has the size -1"),
        (V4.query(b"\xff"), errors.ProtocolError, "not UTF-8"),
        (V4.query("", consistency=11), errors.ProtocolError, "no consistency level 11"),
        (V4.query("", page_size=0), errors.ProtocolError, "page size is 0"),
        (V4.query("", timestamp=-(2**63)), errors.ProtocolError, "timestamp must be greater"),
        ((wire.QUERY, wire.value("") + b"\0\1\1\0\1\xff\xff\xff\xfd"), errors.ProtocolError, "has the size -3"),
        (V4.query(" " * (MAX_STATEMENT_BYTES + 1)), errors.InvalidRequest, "the limit is 16777216"),
        (V4.batch([], kind=3), errors.ProtocolError, "no batch of type 3"),
        ((wire.BATCH, b"\0\0\1\2"), errors.ProtocolError, "of kind 2"),
        ((wire.AUTH_RESPONSE, wire.value("xy")[:-1]), errors.ProtocolError, "ends before one of its fields"),
        ((wire.RESULT, b""), errors.ProtocolError, "opcode 8"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_bad_body_fails_only_its_own_request(request_, error, cause):
    bad, good = decode(V4, request_, V4.query("next"))
    assert (type(bad.error), bad.stream, bad.is_fatal) == (error, 0, False)
    assert cause in bad.error.cause
    assert (good.error, good.text) == (None, "next")


@pytest.mark.parametrize("compression", ["", "lz4", "snappy"])
@pytest.mark.parametrize("body", [b"\0\0\0\x09garbage", b"\x0f\xff\xff\x7fbomb", b"\x01"])
def test_a_body_that_cannot_be_decompressed(compression, body):
    dialect = Dialect(4, compression)
    decoder = started(dialect)
    decoder.feed(HEADER.pack(4, wire.COMPRESSED, 0, wire.QUERY, len(body)) + body + dialect.envelope(V4.query("next")))
    bad, good = decoder.decode(PLENTY, 0)
    assert (type(bad.error), good.text) == (errors.ProtocolError, "next")


def test_a_message_past_the_limit_is_refused_at_once_and_skipped():
    decoder = started(V4)
    [refused] = decode_all(decoder, [HEADER.pack(4, 0, 5, wire.QUERY, MAX_FRAME_BYTES + 1)])
    assert (type(refused.error), refused.stream) == (errors.InvalidRequest, 5)
    [good] = decode_all(decoder, [*[bytes(MIB)] * 256, b"\0" + V4.envelope(V4.query("next"))])
    assert good.text == "next"


@pytest.mark.parametrize(("version", "compression"), [(4, "lz4"), (4, "snappy"), (5, "lz4")])
def test_a_small_message_is_not_expanded_without_room(version, compression):
    dialect = Dialect(version, compression)
    decoder = started(dialect)
    decoder.feed(dialect.framed([dialect.envelope(dialect.execute(STATEMENT, [bytes(MIB)]))]))
    assert decoder.decode(PLENTY, 0) == []
    assert FREE_BYTES < decoder.wanted_room <= decoder.final_room < MIB + 100
    [request] = decoder.decode(PLENTY, decoder.final_room)
    assert request.values() == [bytes(MIB)]


def test_it_decodes_no_more_than_it_is_allowed():
    decoder = started(V4)
    decoder.feed(V4.envelope((wire.OPTIONS, b"")) * 100)
    assert (decoder.decode(0, 0), decoder.is_blocked) == ([], True)
    [first] = decoder.decode(1, 0)
    assert len(decoder.decode(10 * first.weight, 0)) == 10
    assert (len(decoder.decode(PLENTY, 0)), decoder.is_blocked) == (89, False)


@pytest.mark.parametrize("compression", ["", "lz4"])
def test_no_damaged_bit_of_a_segment_goes_unnoticed(compression):
    dialect = Dialect(5, compression)
    data = dialect.framed([dialect.envelope(dialect.query("x" * 100))])
    for bit in range(8 * len(data)):
        damaged = (int.from_bytes(data) ^ 1 << bit).to_bytes(len(data))
        [request] = decode_all(started(dialect), [damaged, data])
        assert request.is_fatal
        assert "checksum" in request.error.cause


def test_a_self_contained_segment_must_hold_whole_messages():
    dialect = Dialect(5)
    envelope = dialect.envelope(dialect.query("x"))
    [request] = decode_all(started(dialect), [dialect.framed([envelope[:-1]])])
    assert (request.is_fatal, request.error.cause) == (True, "a self-contained segment ends in the middle of a message")


@pytest.mark.parametrize(
    ("data", "version", "stream", "cause"),
    [
        (b"\2\0\7\5\0\0\0\0", 2, 7, "unsupported protocol version (2)"),
        (HEADER.pack(3, 0, 300, wire.OPTIONS, 0), 3, 300, "unsupported protocol version (3)"),
        (HEADER.pack(66, 0, 1, wire.OPTIONS, 0), 5, 1, "the lowest supported version is 4 and the greatest is 5"),
        (HEADER.pack(0x84, 0, 1, wire.OPTIONS, 0), 4, 1, "marked as a reply"),
        (HEADER.pack(4, 0, 1, wire.OPTIONS, -1), 4, 1, "negative size"),
        (HEADER.pack(4, 0, 1, wire.QUERY, 0), 4, 1, "begins with OPTIONS or STARTUP"),
    ],
)
def test_a_bad_first_message_ends_the_connection(data, version, stream, cause):
    [request] = decode_all(Decoder(), [data, V4.envelope(V4.startup())])
    assert (request.is_fatal, request.version, request.stream) == (True, version, stream)
    assert cause in request.error.cause


REASONS = {"10.0.0.1": 3}


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize(
    ("error", "info"),
    [
        (errors.Unavailable("c", 4, 2, 1), {"consistency": 4, "required_replicas": 2, "alive_replicas": 1}),
        (errors.WriteTimeout("c", 4, 0, 1, "CAS"), {"received_responses": 0, "required_responses": 1, "write_type": 5}),
        (errors.ReadTimeout("c", 1, 0, 1, True), {"consistency": 1, "data_retrieved": True}),
        (errors.ReadFailure("c", 1, 0, 1, REASONS, True), {"failures": 1, "data_retrieved": True}),
        (errors.WriteFailure("c", 1, 0, 1, REASONS, "COUNTER"), {"failures": 1, "write_type": 3}),
        (errors.FunctionFailure("c", "k", "f", ["int"]), {"keyspace": "k", "function": "f", "arg_types": ["int"]}),
        (errors.AlreadyExists("k", "t"), {"keyspace": "k", "table": "t"}),
    ],
    ids=lambda part: type(part).__name__,
)
def test_the_driver_reads_the_details_of_an_error(version, error, info):
    read = wire.Reply(version, 0, 0, wire.ERROR, messages.error(error, version), []).decoded()
    assert (read.code, read.message) == (error.protocol_code, error.cause)
    assert info.items() <= read.info.items()


def test_any_cause_can_be_sent():
    reply = wire.Reply(4, 0, 0, wire.ERROR, messages.error(errors.InvalidRequest("\ud800" * 100_000), 4), [])
    assert reply.cause == "\\ud800" * messages.MAX_CAUSE_CHARACTERS + "..."
