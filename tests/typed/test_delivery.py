"""The native client's calls on typed tables: gathered by range, isolated from each other, and applied once."""

import asyncio
import contextlib
from collections import Counter
from functools import partial

import pytest
from msgspec.structs import replace

from hypercell.client.locator import Locator
from hypercell.cql.schema_calls import truncate
from hypercell.model.errors import Code, HypercellError, Unavailable
from hypercell.typed.kernels.read_template import ReadTemplate
from hypercell.typed.kernels.row_layout import RowLayout
from hypercell.typed.requests import (
    NO_LIMIT,
    Action,
    Assignment,
    Change,
    Element,
    Function,
    Lookup,
    Marker,
    Outcome,
    Query,
    Read,
    Selector,
    Write,
)
from hypercell_idl import rangeserver
from hypercell_idl.typed_rows import Page, Position, ReadRows, WriteRows
from tests.support.held_log import appends_held, in_order
from tests.support.storage import fails_with
from tests.support.waiting import PATIENCE, until
from tests.typed.cluster import COUNTERS, PAIRS, TypedCluster, claim, counts, increment, insert, int32, pairs
from tests.typed.histories import mutation_of, read_all, row_key, split_rows

LISTS = "(k int PRIMARY KEY, l list<int>)"


async def answers_of(start, count):
    """Return what one of the calls for many callers gives for each."""
    answers = {}

    def answered(tags, answer):
        for at, tag in enumerate(tags):
            assert tag not in answers
            answers[tag] = answer[at] if isinstance(answer, list) else answer

    start([*range(count)], answered)
    await until(lambda: len(answers) == count)
    return [answers[tag] for tag in range(count)]


def look_up(rows, count, limit=NO_LIMIT):
    template = ReadTemplate(RowLayout(rows.table), Query((Selector(3),)), Lookup((Marker(0),)))
    lookups = [template.bind([int32(k)], limit) for k in range(count)]
    return answers_of(partial(rows.look_up_each, template, lookups), count)


def write_each(rows, mutations):
    return answers_of(partial(rows.write_each, mutations), len(mutations))


def refused(value):
    return Outcome(False, int32(len(value)) + value, 1)


def on_list(rows, *assignment):
    return mutation_of(rows.table, Write(Change.UPDATE, (int32(0),), (), (Assignment(2, *assignment),)))


@pytest.fixture
def patient(monkeypatch):
    """No call is repeated, and no lookup goes without a page, because its reply is late."""
    for module in ("runtime.backoff", "client.typed_reads", "client.typed_writes"):
        monkeypatch.setattr(f"hypercell.{module}.FIRST_ATTEMPT_SECONDS", PATIENCE)


@pytest.fixture
def calls(monkeypatch, patient):
    """The calls that clients make to ranges."""
    made, call = [], Locator.call
    monkeypatch.setattr(Locator, "call", lambda self, *given: made.append(given[1]) or call(self, *given))
    return made


@contextlib.contextmanager
def reply_lost(monkeypatch, meanwhile):
    """The next write is carried out. Then `meanwhile` runs, and the client learns only that its connection broke."""
    call, lost = Locator.call, []

    async def lose(reply):
        await reply
        await meanwhile()
        raise Unavailable(Code.COMM_BROKEN_CONNECTION, "the reply was lost")

    def send(self, place, message, timeout):
        if lost or not isinstance(message, WriteRows):
            return call(self, place, message, timeout)
        lost.append(message)
        return asyncio.ensure_future(lose(call(self, place, message, timeout)))

    monkeypatch.setattr(Locator, "call", send)
    yield
    assert lost


async def test_the_requests_of_one_turn_share_a_call_for_each_range(calls):
    async with TypedCluster(servers=2) as cluster:
        rows = await cluster.create_typed(PAIRS)
        await asyncio.gather(*(rows.write(insert(rows, k, 0)) for k in range(40)))
        calls.clear()
        await asyncio.gather(*(rows.write(insert(rows, k, 0, b"%d" % k)) for k in range(40)))
        outcomes = await asyncio.gather(*(claim(rows, k, k % 2, b"new") for k in range(40)))
        pages = await look_up(rows, 40, 1)
        assert Counter(map(type, calls)) == {WriteRows: 4, ReadRows: 2}
        assert outcomes == [Outcome(True) if k % 2 else refused(b"%d" % k) for k in range(40)]
        assert [split_rows(page.rows, page.count) for page in pages] == [[(b"%d" % k,)] for k in range(40)]


async def test_lookups_that_overfill_a_reply_all_get_a_page_to_go_on_from(patient):
    query = Query((Selector(3),))
    async with TypedCluster(scan_page_size=300) as cluster:
        rows = await cluster.create_typed(PAIRS)
        await rows.write(b"".join(insert(rows, k, c, bytes([c]) * 50) for k in range(12) for c in range(k)))
        for k, page in enumerate(await look_up(rows, 12, 9)):
            if page.resume and page.count < 9:
                rest = await rows.read(Read(query, (row_key(int32(k)),), after=page.resume, limit=9 - page.count))
                page = Page(page.rows + rest.rows, page.count + rest.count, rest.resume)
            assert split_rows(page.rows, page.count) == [(bytes([c]) * 50,) for c in range(min(k, 9))]
            assert (page.resume is not None) == (k >= 9)


async def test_the_lookups_of_one_call_wait_for_remote_storage_together(monkeypatch, patient):
    async with TypedCluster(remote=True) as cluster:
        rows = await cluster.create_typed(PAIRS)
        await rows.write(b"".join(insert(rows, k, 0, bytes([k]) * 70_000) for k in range(8)))
        await cluster.compact(rangeserver.Compaction.MINOR)
        [store] = cluster.ranges()[0].tree.stores["default"]
        await store.load()
        read, offsets, released = store.read, set(), asyncio.Event()

        async def held_read(offset, size):
            offsets.add(offset)
            await released.wait()
            return await read(offset, size)

        monkeypatch.setattr(store, "read", held_read)
        pages = asyncio.ensure_future(look_up(rows, 8))
        await until(lambda: len(offsets) == 8)
        released.set()
        assert [page.rows[-1] for page in await pages] == [*range(8)]


async def test_a_bad_mutation_fails_alone():
    async with TypedCluster() as cluster:
        rows, lists = await cluster.create_typed(PAIRS), await cluster.create_typed(LISTS, "lists")
        await rows.write(insert(rows, 0, 0))
        newer = bytes([99]) + insert(rows, 1, 1)[1:]
        writes = rows.write(insert(rows, 1, 0)), rows.write(newer), rows.write(insert(rows, 2, 0))
        first, bad, last = await asyncio.gather(*writes, return_exceptions=True)
        assert (first, bad.code, last) == (None, Code.SERIALIZATION_VERSION_MISMATCH, None)
        assert [*await pairs(rows)] == [(1, 0), (0, 0), (2, 0)]

        await lists.write(on_list(lists, Action.SET, int32(1) + int32(4) + int32(7)))
        writes = [lists.write(on_list(lists, Action.SET, int32(8), Element(int32(index)))) for index in (1, 0)]
        bad, good = await asyncio.gather(*writes, return_exceptions=True)
        assert (bad.cause, good) == ("the index 1 is out of bounds: the list l has 1 elements", None)


async def test_a_range_that_does_not_answer_holds_up_no_other():
    async with TypedCluster(servers=2) as cluster:
        rows = await cluster.create_typed(PAIRS)
        await asyncio.gather(*(rows.write(insert(rows, k, 0)) for k in range(20)))
        [stuck] = cluster["rs1"].server.registry.all()
        is_stuck = {k: stuck.tree.start < row_key(int32(k)) <= stuck.tree.end for k in range(20)}
        with appends_held(cluster):
            writes = []
            for c in range(40):
                writes += [(k, rows.write(insert(rows, k, c))) for k in range(20)]
                await asyncio.gather(*(write for k, write in writes if not is_stuck[k]))
            assert not any(write.done() for k, write in writes if is_stuck[k])
        await asyncio.gather(*(write for _, write in writes))
        assert len(await pairs(rows)) == 800


@pytest.mark.parametrize("event", ["nothing", "split", "crash", "alter"])
async def test_a_call_whose_reply_is_lost_takes_effect_once(monkeypatch, event):
    async with TypedCluster() as cluster:
        rows, counters = await cluster.create_typed(PAIRS), await cluster.create_typed(COUNTERS, "n")
        await rows.write(b"".join(insert(rows, k, 0, b"taken") for k in range(0, 20, 2)))
        await counters.write(increment(counters, 0, 0))

        async def meanwhile():
            if event == "split":
                for range in cluster.ranges():
                    await cluster["rs1"].server.registry.split(range)
            elif event == "crash":
                await cluster.crash_and_restart()
            elif event == "alter":
                await cluster.run(f"ALTER TABLE {name} WITH comment = 'new'")

        name = "t"
        with reply_lost(monkeypatch, meanwhile):
            outcomes = await asyncio.gather(*(claim(rows, k, 0, b"mine") for k in range(20)))
        assert outcomes == [Outcome(True) if k % 2 else refused(b"taken") for k in range(20)]
        name = "n"
        with reply_lost(monkeypatch, meanwhile):
            await asyncio.gather(*(counters.write(increment(counters, k)) for k in range(20)))
        assert await counts(await cluster.open("n")) == dict.fromkeys(range(20), 1)


@pytest.mark.parametrize("event", ["nothing", "split", "crash"])
async def test_the_mutations_of_many_callers_take_effect_once_and_get_their_own_answers(monkeypatch, event):
    async with TypedCluster() as cluster:
        rows, counters = await cluster.create_typed(PAIRS), await cluster.create_typed(COUNTERS, "n")
        await rows.write(b"".join(insert(rows, k, 0, b"taken") for k in range(0, 100, 2)))
        await counters.write(increment(counters, 0, 0))

        async def meanwhile():
            if event == "split":
                for range in cluster.ranges():
                    await cluster["rs1"].server.registry.split(range)
            elif event == "crash":
                await cluster.crash_and_restart()

        claims = [insert(rows, k, 0, b"mine", exists=False, report=(3,)) for k in range(100)]
        with reply_lost(monkeypatch, meanwhile):
            outcomes = await write_each(rows, claims)
        assert outcomes == [Outcome(True) if k % 2 else refused(b"taken") for k in range(100)]
        with reply_lost(monkeypatch, meanwhile):
            assert (
                await write_each(counters, [increment(counters, k % 50) for k in range(100)]) == [Outcome(True)] * 100
            )
        assert await counts(counters) == dict.fromkeys(range(50), 2)
        newer = bytes([99]) + insert(rows, 1, 1)[1:]
        first, bad, last = await write_each(rows, [insert(rows, 1, 2), newer, insert(rows, 1, 3)])
        assert (first, bad.code, last) == (Outcome(True), Code.SERIALIZATION_VERSION_MISMATCH, Outcome(True))


async def test_counters_and_claims_are_exact_through_crashes_and_splits():
    async def has_split():
        return len(await cluster.range_records()) > 4

    async with TypedCluster(servers=2, range_split_size=1500, cellcache_flush_size=1000) as cluster:
        rows, counters = await cluster.create_typed(PAIRS), await cluster.create_typed(COUNTERS, "n")
        steps, winners = [], {}

        async def work(buyer):
            for seat in range(30):
                await counters.write(increment(counters, seat) + increment(counters, 100 + buyer))
                if (await claim(rows, seat, 0, bytes([buyer]))).applied:
                    assert winners.setdefault((seat, 0), bytes([buyer])) == bytes([buyer])
                steps.append(seat)

        working = asyncio.gather(*map(work, range(16)))
        for goal in (100, 300):
            await until(lambda goal=goal: len(steps) >= goal)
            await cluster.crash_and_restart()
        await working
        await until(has_split)
        assert await counts(counters) == dict.fromkeys(range(30), 16) | dict.fromkeys(range(100, 116), 30)
        assert (await pairs(rows), len(winners)) == (winners, 30)


async def test_a_condition_sees_waiting_writes_and_never_rests_on_one_that_the_log_refused(monkeypatch, patient):
    # If a seal were held in place of the first write, all four would share the record that fails.
    monkeypatch.setattr("hypercell_rangeserver.log.writer.SEAL_SECONDS", 3600)
    async with TypedCluster() as cluster:
        rows = await cluster.create_typed(PAIRS)
        await rows.write(insert(rows, 9, 0, b"kept"))

        async def write(*row):
            await rows.write(insert(rows, *row))

        async def try_claim(*row):
            return await claim(rows, *row)

        with appends_held(cluster):
            lost, *rest = await in_order(
                cluster.ranges()[0],
                write(0, 0, b"refused"),
                write(1, 0, b"queued"),
                try_claim(0, 0, b"right"),
                try_claim(1, 0, b"late"),
            )
            assert await pairs(rows) == {(9, 0): b"kept"}
            cluster.fs.fail_next_sync("logs/")
        with fails_with(Code.STORAGE_FAILED):
            await lost
        assert await asyncio.gather(*rest) == [None, Outcome(True), refused(b"queued")]
        for step in (asyncio.sleep(0), cluster.crash_and_restart()):
            await step
            assert await pairs(rows) == {(9, 0): b"kept", (0, 0): b"right", (1, 0): b"queued"}


async def test_an_old_definition_is_refused_with_nothing_applied_but_a_truncate_does_not_show():
    async with TypedCluster(servers=2) as cluster:
        await cluster.create_typed(PAIRS)
        rows = await cluster.open(client=await cluster.connect())
        await rows.write(insert(rows, 0, 0))
        storage_id = rows.storage_id
        await truncate(cluster.client.cluster, rows.table)
        await rows.write(insert(rows, 1, 0))
        assert rows.storage_id != storage_id
        await cluster.run("ALTER TABLE t ADD extra int")
        several = b"".join(insert(rows, k, 1) for k in range(10))
        for call in (rows.write(several), claim(rows, 2, 0, b""), rows.read(Read(Query((Selector(3),))))):
            with fails_with(Code.BAD_SCHEMA, "/k/t was altered"):
                await call
        assert await look_up(rows, 2) == [None, None]
        assert [error.code for error in await write_each(rows, [insert(rows, 3, 0)] * 2)] == [Code.BAD_SCHEMA] * 2
        rows = await cluster.open()
        assert await pairs(rows) == {(1, 0): b""}
        await cluster.run("DROP TABLE t")
        with fails_with(Code.TABLE_NOT_FOUND):
            await rows.write(insert(rows, 1, 0))


async def test_a_write_that_an_alter_lets_through_in_part_is_finished():
    async with TypedCluster(servers=2) as cluster:
        counters = await cluster.create_typed(COUNTERS)
        both_ranges = b"".join(increment(counters, k) for k in range(10))
        await counters.write(both_ranges)
        slow, quick = cluster.ranges()
        async with slow.flushing:
            altering = asyncio.create_task(cluster.run("ALTER TABLE t WITH comment = 'new'"))
            await until(lambda: quick.tree.layout.generation > slow.tree.layout.generation)
            await counters.write(both_ranges)
        await altering
        assert await counts(await cluster.open()) == dict.fromkeys(range(10), 2)


async def test_a_resolved_mutation_does_the_same_however_the_list_changes():
    async with TypedCluster() as cluster:
        lists = await cluster.create_typed(LISTS)

        def list_of(*numbers):
            return int32(len(numbers)) + b"".join(int32(4) + int32(number) for number in numbers)

        await lists.write(on_list(lists, Action.SET, list_of(1, 2)))
        await cluster.restart("rs1")
        with fails_with(Code.BAD_VALUE, "out of bounds"):
            await lists.resolve(on_list(lists, Action.DELETE, None, Element(int32(2))))
        resolved = await lists.resolve(on_list(lists, Action.DELETE, None, Element(int32(0))))
        await lists.write(on_list(lists, Action.PREPEND, list_of(0)))
        for _ in range(2):
            await lists.write(resolved)
        assert await read_all(lists, Read(Query((Selector(2),)))) == [(list_of(0, 2),)]


async def test_an_aggregate_of_several_ranges_is_read_from_all_at_once(calls):
    async with TypedCluster(servers=3) as cluster:
        rows = await cluster.create_typed(PAIRS)
        await rows.write(b"".join(insert(rows, k, c) for k in range(30) for c in range(4)))
        calls.clear()
        query = Query((Selector(2),) * 3, functions=(Function.COUNT_ROWS, Function.SUM, Function.MAX))
        assert await read_all(rows, Read(query)) == [((120).to_bytes(8), int32(180), int32(3))]
        assert [(len(call.partials), call.finishes) for call in calls] == [(0, False)] * 3 + [(3, True)]


async def test_calls_that_do_not_fit_their_table_are_refused():
    async with TypedCluster() as cluster:
        rows = await cluster.create_typed(PAIRS)
        read = Read(Query((Selector(3),)), (row_key(int32(0)),))
        with fails_with(Code.BAD_KEY, "paging state"):
            await rows.read(replace(read, after=Position(b"other", b"", 0)))
        [range], server = cluster.ranges(), cluster["rs1"].server
        head = range.id, range.tree.layout.generation
        cells = rangeserver.Write(*head, 1, 1, range.retries.now(), rangeserver.Durability.SYNC, memoryview(b""))
        for call in (lambda: server.writes.write(cells), lambda: server.reads.get_row(rangeserver.GetRow(*head, b"r"))):
            with pytest.raises(HypercellError, match="a typed table, which only CQL reaches"):
                call()
