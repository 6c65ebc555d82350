"""Cassandra's protocol: envelopes, segments and compression, through the kernels that decode and encode them."""

from hypercell.cql.values import UNSET
from hypercell.model.limits import MIB
from hypercell_cqlbroker import messages
from hypercell_cqlbroker.compression import COMPRESSIONS
from hypercell_cqlbroker.kernels.cql_decoder import Decoder
from hypercell_cqlbroker.kernels.cql_encoder import Encoder, Metadata
from tests.fuzz.fuzzer import Fuzzer, Refused
from tests.fuzz.mutation import in_pieces, mutated
from tests.support import cql_wire as wire
from tests.support.cql_wire import DIALECTS, Dialect, Prepared

MAX_ROOM = 4 * MIB
STATEMENT = Prepared(b"i" * 16, b"m" * 16)


def some_request(rng, dialect):
    values = rng.choices([b"", b"value", None, UNSET, b"long" * 40_000], [8, 8, 8, 8, 1], k=rng.randrange(4))
    options = {"page_size": 5, "paging_state": b"state", "serial_consistency": 8, "timestamp": 1, "keyspace": "k"}
    options = dict(rng.sample([*options.items(), *[("now", 9)] * (dialect.version >= 5)], rng.randrange(4)))
    return rng.choice(
        [
            dialect.query("SELECT é", values, **options),
            dialect.query("SELECT :a", dict(zip("abc", values, strict=False)), **options),
            dialect.execute(STATEMENT, values, skip_metadata=True, **options),
            dialect.batch([(rng.choice([STATEMENT, "INSERT"]), values) for _ in range(3)], **options),
            dialect.prepare("SELECT", rng.choice([None, "k"])),
            dialect.register("SCHEMA_CHANGE", "STATUS_CHANGE"),
            dialect.startup(),
        ]
    )


def make_stream(rng):
    """Damage goes in below each layer too, or checksums and compression would hide the layers above from it."""
    dialect, layer, envelopes = Dialect(*rng.choice(DIALECTS)), rng.randrange(4), []
    for stream in range(rng.randint(1, 3)):
        (opcode, body), flags = some_request(rng, dialect), rng.choice([0, 0, wire.TRACING, wire.CUSTOM_PAYLOAD])
        body = wire.value_list({"key": b"value"}) + body if flags == wire.CUSTOM_PAYLOAD else body
        envelope = dialect.envelope((opcode, mutated(rng, body) if layer < 2 else body), stream, flags)
        envelopes.append(mutated(rng, envelope) if layer == 2 else envelope)
    data = dialect.framed(envelopes)
    return dialect.version, dialect.compression, in_pieces(rng, mutated(rng, data) if layer == 3 else data)


def check_stream(given):
    version, compression, pieces = given
    decoder, encoder, requests, room = Decoder(), Encoder(), [], 0
    encoder.message(version, 0, wire.READY, b"")
    for coder in (decoder, encoder):
        coder.start(version, COMPRESSIONS[version].get(compression))
    for piece in pieces:
        decoder.feed(piece)
        while (some := decoder.decode(1000, room)) or 0 < decoder.wanted_room <= MAX_ROOM:
            requests, room = requests + some, 0 if some else decoder.wanted_room
    for request in requests:
        answer(encoder, request)
    replies = Dialect(version, compression).replies(b"".join(encoder.take()))[1:]
    assert [(reply.stream, bool(reply.error)) for reply in replies] == [(r.stream, bool(r.error)) for r in requests]
    if not requests or any(request.error for request in requests):
        raise Refused


def answer(encoder, request):
    if request.error:
        encoder.message(request.version, request.stream, wire.ERROR, messages.error(request.error, request.version))
    elif request.opcode == wire.BATCH:
        lists = [wire.value_list(values) for _, values in request.statements()]
        assert request.id is None or request.wire_batch() == lists
        encoder.done(request)
    elif request.opcode in (wire.QUERY, wire.EXECUTE):
        values = request.values_by_name().values() if request.has_names else request.values()
        metadata = Metadata(STATEMENT.metadata_id, len(values), b"specs")
        encoder.rows(request, metadata, 1, b"".join(map(wire.value, values)), request.paging_state)
    else:
        encoder.message(request.version, request.stream, wire.READY, b"")


FUZZERS = {"cql-frames": Fuzzer(make_stream, check_stream, 500)}
