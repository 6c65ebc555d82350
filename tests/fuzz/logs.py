"""The commit log and the journal of hyperspace: damaged anywhere, or in a body that is then sealed."""

import contextlib
import random
import tempfile
from pathlib import Path

from msgspec import msgpack

from hypercell.model.errors import Code, HypercellError
from hypercell.storage.log_framing import Framing, Link
from hypercell_hyperspace import journal, tree
from hypercell_hyperspace.journal import Journal
from hypercell_rangeserver.log import format
from hypercell_rangeserver.log.format import Body, Entry
from hypercell_rangeserver.log.reader import LogReader
from tests.fuzz import engine
from tests.fuzz.fuzzer import Fuzzer
from tests.fuzz.mutation import mutated, mutated_value

_CELLS = engine.stamped(engine.packed(engine.some_cells(random.Random(2), 4)))
ENTRIES = [Entry("range", 7, number, 1000, 4, _CELLS) for number in range(4)]
BODIES = [format.plain_body([entry]) for entry in ENTRIES]
BODIES[1::2] = map(format.compressed, BODIES[1::2])

_CHANGES = [
    [tree.SessionOpened(tree.Session(9, bytes(16), 1000))],
    [tree.Created("/a", b"data", tree.OPEN_ACL, 0), tree.Created("/a/b", None, tree.OPEN_ACL, 9)],
    [tree.DataSet("/a", b"more"), tree.AclSet("/a/b", ()), tree.Deleted("/a/b"), tree.SessionClosed(9)],
]
RECORDS = [tree.EMPTY, *([tree.Transaction(zxid, 5, changes)] for zxid, changes in enumerate(_CHANGES, 1))]


def segments_of(bodies):
    segments, previous = {}, Link(0, 0)
    for segment in (1, 2):
        framing = Framing("log", segment)
        data = framing.segment_header(previous)
        for number in (2 * segment - 2, 2 * segment - 1):
            data += framing.record_header(number, len(data), *bodies[number]) + bodies[number].data
        segments[segment], previous = data, Link(segment, len(data))
    return segments


def mutated_log(rng):
    """Return whether the damage is sealed, and the segments."""
    bodies, at = list(BODIES), rng.randrange(len(BODIES))
    if rng.random() < 0.5:
        segments, segment = segments_of(bodies), rng.choice([1, 2])
        return False, {**segments, segment: mutated(rng, segments[segment], segments.values())}
    codec, data = bodies[at]
    size = rng.choice([12, len(data)])  # a Zstandard frame gives its size near its start
    bodies[at] = Body(rng.choice([codec] * 9 + [1 - codec, 2]), mutated(rng, data[:size]) + data[size:])
    return True, segments_of(bodies)


class _Segments(dict):
    async def read_log(self, log, segment, offset, size):
        if segment not in self:
            raise HypercellError(Code.FILE_NOT_FOUND, "no such segment")
        return self[segment][offset : offset + size]


async def check_log(given):
    is_sealed, segments = given
    ends = {1: len(segments[1]), 2: Framing("log", 2).end_of(segments[2])}
    reader = LogReader(_Segments(segments), "log", 1, ends)
    entries = [entry async for entry in reader.entries()]
    assert is_sealed or entries == ENTRIES[: max(len(entries), 2)], "more than a tail was lost, or data was made up"


def journal_of(bodies):
    content = journal._FILE.pack(journal._MAGIC, journal.VERSION)
    for body in bodies:
        content += journal._record(len(content), body)
    return content


def mutated_journal(rng):
    bodies, at = list(map(msgpack.encode, RECORDS)), rng.randrange(len(RECORDS))
    match rng.randrange(3):
        case 0:
            return mutated(rng, journal_of(bodies))
        case 1:
            bodies[at] = mutated(rng, bodies[at], bodies)
        case 2:
            bodies[at] = msgpack.encode(mutated_value(rng, msgpack.decode(bodies[at])))
    return journal_of(bodies)


@contextlib.asynccontextmanager
async def a_directory():
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def check_journal(directory, content):
    with contextlib.closing(Journal(directory)) as opened:
        opened.path.write_bytes(content)
        opened.recover()


FUZZERS = {
    "commit-log": Fuzzer(mutated_log, check_log, 1000),
    "journal": Fuzzer(mutated_journal, check_journal, 400, a_directory),
}
