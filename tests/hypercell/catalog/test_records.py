import json
import random
from pathlib import Path
from uuid import UUID

import pytest
from msgspec.structs import replace

from hypercell.catalog import records as r
from hypercell.catalog.connection import MAX_TRANSACTION_BYTES
from hypercell.model import ranges
from hypercell.model.data_types import INT, user_type
from hypercell.model.errors import Code
from hypercell.model.schema import AccessGroup, Family, FamilyOptions, GroupOptions, Schema, StoredView, schema_of_typed
from hypercell.model.typed_schema import Column, ColumnKind, KeyFilter, Keyspace, TypedTable, ViewQuery
from hypercell_idl.processes import ProcessInfo
from hypercell_idl.rangeserver import ClusterTime
from hypercell_idl.roles import CertificateId, Revoked
from tests.support.storage import fails_with

V1 = json.loads(Path(__file__).with_name("records-v1.json").read_text())
V2, V3 = (json.loads(Path(__file__).with_name(f"records-v{n}.json").read_text()) for n in (2, 3))
GOLDEN = V1 | V2 | V3  # each file has the kinds that are new, or changed

FAMILY = Family("f", FamilyOptions(2, 60, True, False), 1, 11, True, True, True)
GROUP = AccessGroup("g", (FAMILY,), GroupOptions(3, 4096, "zstd", "rows", True), FamilyOptions(ttl=60), 12)
FILE = ranges.StoreFile("tables/0123456789abcdef/rs1-0000000007.1.arrow", 900, 800, 700, 1, 2, -3, 4, True, ((1, 2),))
POINT = user_type("k", "point", {"x": INT})
COLUMNS = Column(1, "p", INT, ColumnKind.PARTITION_KEY), Column(2, "v", POINT)
TYPED = schema_of_typed(TypedTable("k", "t", UUID(int=7), COLUMNS), 13)
QUERY = ViewQuery("t", UUID(int=7), "p IN (1)", True, (2,), (KeyFilter((1,), "IN", ((b"\0\0\0\1",),)),))
VIEW = StoredView("fedcba9876543210", "b", TypedTable("k", "v", UUID(int=8), COLUMNS[:1], view=QUERY))
CELLS = Schema((GROUP,), GroupOptions(replication=3), FamilyOptions(max_versions=2), 5, 13)
EXAMPLES = [
    ranges.Record(),
    r.ClusterRecord("0123456789abcdef", True, True),
    r.RequestsRecord(("a", "b")),
    r.NameRecord("2/7", "0123456789abcdef", 3),
    r.TableRecord(replace(TYPED, views=(VIEW,)), True, ("a",)),
    r.SnapshotRecord(TYPED, "taken", ("a", "b"), "b", "/n/t", 14, "/n/s", "c", True),
    r.KeyspaceRecord(Keyspace("k", (("class", "SimpleStrategy"),), False, (POINT,)), True),
    r.SchemaLogRecord((r.SchemaEdit("a", "k", ("t",)), r.SchemaEdit("b", "k", None))),
    ranges.RangeRecord(
        start=b"a",
        end=ranges.END_ROW,
        owner="rs2-0000000008",
        log="rs1-0000000007",
        flushed_revision=2,
        highest_revision=1_800_000_000_000_000_001,
        generation=13,
        rules={1: ((0, 2, 60),)},
        files={"g": (replace(FILE, stale_at=7),)},
        retries=ranges.Retries({77: (5, 6)}, 4, {77: -9}),
        pins={"d": 3},
        feed=ranges.Feed(1, (ranges.ChangeFile("tables/0123456789abcdef/rs1-0000000007.2.changes", 90, 42, 2, 1),)),
        restamps=1,
        views=ranges.ViewProgress(2, {"b": ranges.RowSpan(b"b", b"\x03"), "c": None}, ranges.RowSpan(b"c", b"", b"d")),
        spoiled_views=("fedcba9876543210",),
        ends_at_split=True,
        merged=ranges.Merged(5, 1, (ranges.Origin(b"a", ranges.END_ROW, 0),)),
    ),
    r.MemberRecord("rs1", "127.0.0.1:15865", "origin/1", "0.2.0"),
    r.ProcessRecord(ProcessInfo("monitor", "m", "h:1", "h", "0.2.0", 7, {"poll.time": 0.5, "memory.in_flight": 9})),
    r.RevokedRecord({"ann": Revoked(("1F",), CertificateId("2A", 1_800_000_000)), "bob": Revoked(("3",))}),
    r.LogRecord(2, {2: 100, 3: 0}, (2, 90)),
    r.SyncedRecord((2, 90)),
    r.PulseRecord(
        ClusterTime(1_800_000_000_000_000_001, True, 2, 3, ((4, 5, 6),)), "boot", 5, 3, {"rs1.e1-0000000007": (2, 90)}
    ),
    r.EditLogRecord("0123456789abcdef", 1, 42, "00112233445566ff"),
    r.GarbageRecord("0123456789abcdef", (FILE.path,)),
]
each_kind = pytest.mark.parametrize("record", EXAMPLES, ids=lambda record: type(record).__name__)


def test_every_kind_of_record_is_pinned():
    assert set(GOLDEN) == {name for name in vars(r) if name.endswith("Record")}


@each_kind
def test_golden_json(record):
    golden = GOLDEN[type(record).__name__]
    assert r.decode("/node", json.dumps(golden).encode(), type(record)) == record
    assert json.loads(r.encode(record)) == golden


def test_a_member_that_names_no_release_is_of_the_first():
    assert r.decode("/node", json.dumps(V1["MemberRecord"]).encode(), r.MemberRecord).release == "0.1.0"


def test_a_log_record_of_version_1_is_read_and_then_written_as_version_2():
    old = r.decode("/node", json.dumps(V1["LogRecord"]).encode(), r.LogRecord)
    assert (old.first_segment, old.ends, old.is_complete) == (2, {2: 100, 3: 0}, True)
    assert json.loads(r.encode(old)) == V1["LogRecord"] | {"synced": [0, 0], "format": 2}


def test_a_range_record_of_version_1_is_read_and_then_written_as_version_2():
    old = r.decode("/node", json.dumps(V1["RangeRecord"]).encode(), ranges.RangeRecord)
    assert (old.feed, old.restamps, old.paths) == (None, 0, {FILE.path})
    assert json.loads(r.encode(old)).items() >= (V1["RangeRecord"] | {"format": 2}).items()


@pytest.mark.parametrize(
    "record",
    [
        r.TableRecord(CELLS, True, ("a",), format=1),
        r.SnapshotRecord(Schema((), generation=13), "taken", ("a", "b"), "b", "/n/t", 14, "/n/s", "c", format=1),
    ],
)
def test_a_record_from_before_typed_tables_is_read_and_then_written_as_version_2(record):
    golden = V1[type(record).__name__]
    assert r.decode("/node", json.dumps(golden).encode(), type(record)) == record
    added = {"automatic": False} if isinstance(record, r.SnapshotRecord) else {}
    assert json.loads(r.encode(record)) == golden | added | {"format": 2}


@pytest.mark.parametrize(("kind", "field"), [(r.TableRecord, "borrows"), (ranges.RangeRecord, "pins")])
def test_a_record_may_leave_out_its_fields_for_snapshots(kind, field):
    without = {key: value for key, value in GOLDEN[kind.__name__].items() if key != field}
    assert not getattr(r.decode("/node", json.dumps(without).encode(), kind), field)


@each_kind
def test_a_newer_format_is_refused_by_name(record):
    with fails_with(Code.SERIALIZATION_VERSION_MISMATCH, f"/node has format version {record.format + 1}"):
        r.decode("/node", b'{"format": %d}' % (record.format + 1), type(record))


@pytest.mark.parametrize("data", [b"", b"[]", b'{"format": 1}', b'{"format": 1, "id": 7}', b'{"id": "\xff"}'])
def test_a_damaged_record_names_its_node(data):
    with fails_with(Code.BAD_FORMAT, "/node is damaged"):
        r.decode("/node", data, r.ClusterRecord)


def test_any_name_makes_a_node_that_the_server_takes(zk):
    zk.create(r.NAMES)
    names = ["...", "a.b", "a%2Eb", "\x01", "é", "\U0001f600", "zookeeper"]
    for name in names:
        zk.create(r.name_node(f"/{name}"))
    assert len(zk.get_children(r.NAMES)) == len(names)


def test_a_range_with_255_access_groups_and_many_files_in_each_can_still_be_split():
    rng, revisions = random.Random(0), range(1_800_000_000 * 10**9, 1_800_001_000 * 10**9, 999_983)
    flushes = [sorted(rng.sample(revisions, 2)) for _ in range(16)]

    def file(span):
        path = ranges.store_path("0123456789abcdef", "rs1-0000000007", rng.randrange(10**5))
        return ranges.StoreFile(path, *rng.sample(range(10**6), 3), *span, *sorted(rng.sample(revisions, 2)))

    record = ranges.RangeRecord(b"", ranges.END_ROW, files={f"group{n}": tuple(map(file, flushes)) for n in range(255)})
    data = r.encode(record)
    assert 3 * len(data) < MAX_TRANSACTION_BYTES  # two halves, and their copy for the edit log
    assert r.decode("/node", data, ranges.RangeRecord) == record
    with fails_with(Code.BAD_FORMAT, "/node is damaged"):
        r.decode("/node", data[:-9], ranges.RangeRecord)
