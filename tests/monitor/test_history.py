import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from hypercell_idl.metrics import LATENCY_BOUNDS, Counts, Gauges, Latency, Lookups, Request, RowSample
from hypercell_monitor import history as module
from hypercell_monitor.history import CLUSTER, FILE_NAME, WINDOWS, Event, History
from hypercell_monitor.points import SAMPLE_ROWS, Point, merge_samples
from hypercell_monitor.timeline import Timeline
from tests.support.local import LocalCluster, put, schema_of
from tests.support.monitor import monitor_of
from tests.support.waiting import until

GOLDEN = Path(__file__).with_name("history-v1.sqlite")
POINT = Point(
    5.0, Counts(*range(1, 8)), [Latency([1, 2], 3)], Lookups(1, 2, 3, 4), Gauges(*range(1, 9)), RowSample([b"\xff"], 1)
)
EVENT = Event(1000.5, "split", "rs1 split a range after 'a'", "/t")


def write_example(directory):
    with closing(History(directory)) as history, history.changing():
        history.add(CLUSTER, 1000, POINT)
        history.add_event("rs1-0000000001/1", EVENT)
        history.set_note("landmarks:0123456789abcdef", [b"a", b"\xff"])


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return [*database.iterdump(), *database.execute("PRAGMA user_version")]


def totals(directory, subject):
    with closing(History(directory)) as history:
        return [
            sum(point.counts.cells_written for point in history.points(subject, each, 0).values()) for each in WINDOWS
        ]


def test_the_format_is_pinned(tmp_path):
    write_example(tmp_path / "new")
    shutil.copy(GOLDEN, tmp_path / FILE_NAME)
    assert dump(tmp_path / "new" / FILE_NAME) == dump(tmp_path / FILE_NAME)
    with closing(History(tmp_path)) as history:
        assert (history.points(CLUSTER, WINDOWS[0], 0), history.events()) == ({200: POINT}, [EVENT])


async def test_a_monitor_goes_on_with_a_released_history(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "ROW_SHARE", 10_000)  # the event names a row and is from 1970, so it would be purged
    shutil.copy(GOLDEN, tmp_path / FILE_NAME)
    with closing(History(tmp_path)) as history, history.changing():
        history.set_note("members", [["rs9-0000000001"], "master9-0000000000"])  # as release 0.1.0 has it
    async with LocalCluster() as cluster, monitor_of(cluster.hyperspace, dir=str(tmp_path)) as monitor:
        text = (await monitor.page("/events")).text
        assert all(each in text for each in (EVENT.text, "rs9 left", "master1 took over from master9"))
    assert not (tmp_path / "history.damaged").exists()


async def test_counts_and_slow_requests_outlast_every_process(tmp_path, monkeypatch):
    async def kept():
        (shown,), slowest = (await monitor.status())["tables"], (await monitor.page("/queries")).rows("slowest")
        return shown["counts"]["cells_written"], sorted(line["Request"][-3:] for line in slowest)

    monkeypatch.setattr("hypercell_rangeserver.metrics.requests.SLOW_WRITE_NANOSECONDS", 0)
    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await put(table, (b"a", b"f", b"", b"v"))
        async with monitor_of(cluster.hyperspace, dir=str(tmp_path)) as monitor:
            await cluster.kill("rs1")
            assert await kept() == (1, ["'a'"])
            await cluster.start("rs1")
            await put(table, (b"b", b"f", b"", b"v"))
            assert await kept() == (2, ["'a'", "'b'"])
        async with monitor_of(cluster.hyperspace, dir=str(tmp_path)) as monitor:
            assert await kept() == (2, ["'a'", "'b'"])  # and nothing counts twice
        await cluster.restart()
        await put(table, (b"c", b"f", b"", b"v"))
        async with monitor_of(cluster.hyperspace, dir=str(tmp_path)) as monitor:
            assert await kept() == (3, ["'a'", "'b'", "'c'"])
            monkeypatch.setattr("hypercell_monitor.slow_requests.SLOW_MINUTES", 0)
            assert "No slow requests" in (await monitor.page("/queries")).text


def test_a_newer_format_is_refused_and_left_as_it_is(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.execute("PRAGMA user_version = 2")
    before = (tmp_path / FILE_NAME).read_bytes()
    with closing(History(tmp_path)) as history:
        with history.changing():
            history.add_event("a", EVENT)
        assert history.events() == [EVENT]
        assert "has format version 2, but this release reads up to 1" in history.failure
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_it_does_without_its_folder(tmp_path):
    (tmp_path / "file").touch()
    with closing(History(tmp_path / "file")) as history:
        assert (history.events(), "File exists" in history.failure) == ([], True)


DAMAGES = {
    "at the start": lambda whole: b"\xaa" * len(whole),
    "further on": lambda whole: whole[:4096].ljust(len(whole), b"\xaa"),
    "in the version": lambda whole: whole[:60] + bytes(4) + whole[64:],
    "in the schema": lambda whole: whole.replace(b"CREATE TABLE events", b"CREATE T\xffBLE events"),
    "in a column's name": lambda whole: whole.replace(b"time REAL", b"tame REAL"),
}


@pytest.mark.parametrize("where", DAMAGES)
def test_a_damaged_file_is_set_aside(tmp_path, where):
    (tmp_path / FILE_NAME).write_bytes(DAMAGES[where](GOLDEN.read_bytes()))
    with closing(History(tmp_path)) as history:
        assert history.events() == []
        with history.changing():
            history.add_event("a", EVENT)
        assert history.events() == [EVENT]
    assert (tmp_path / "history.damaged").exists()


def test_a_full_disk_costs_only_the_new_points(tmp_path):
    write_example(tmp_path)
    with closing(History(tmp_path)) as history:
        for pages, failure in ((1, "database or disk is full"), (1000, "")):
            history._database.execute(f"PRAGMA max_page_count = {pages}")
            with history.changing():
                history.set_note("large", bytes(100_000))
            assert (history.failure, history.events()) == (failure, [EVENT])


def test_the_keys_of_rows_leave_the_file_within_the_purge_delay(tmp_path):
    def stored():
        return {
            name
            for path in tmp_path.iterdir()
            for name in (b"sampled", b"marked", b"split at")
            if name in path.read_bytes()
        }

    with closing(History(tmp_path, purge_delay=40_000)) as history:
        with history.changing():
            history.add("heat:t", 1000, Point(5, read=RowSample([b"sampled"], 1)))
            history.set_note("landmarks:t", [b"marked"])
            history.add_event("1", Event(1000, "split", "split at", "/t"))
            history.add_event("2", joined := Event(1000, "joined", "rs1 joined"))
        for now, left in (
            (1001, {b"sampled", b"marked", b"split at"}),
            (11_000, {b"sampled", b"split at"}),
            (25_000, set()),
        ):
            with history.changing():
                history.trim(now, {"landmarks:t"})
            assert stored() == left
        assert history.events() == [joined]


def test_it_is_bounded(monkeypatch):
    monkeypatch.setattr(module, "MAX_EVENTS", 10)
    with closing(History(None)) as history, history.changing():
        times = [*range(0, 8 * 86400, 600), *range(8 * 86400, 8 * 86400 + 4000, 5)]
        for time in times:
            history.add(CLUSTER, time, Point(5))
            history.add_event(str(time), Event(time, "move", ""))
        history.set_note("of a dropped table", 1)
        history.trim(times[-1], set())
        assert [len(history.points(CLUSTER, window, 0)) for window in WINDOWS] == [each.slots + 1 for each in WINDOWS]
        assert history._database.execute("SELECT count(*) FROM events").fetchone() == (10,)
        assert (history.events()[0].time, history.note("of a dropped table", int)) == (times[-1], None)

        monkeypatch.setattr(module, "MAX_BYTES", history._used_bytes() - 1)
        history.trim(times[-1], set())
        assert history._used_bytes() <= module.MAX_BYTES
        assert times[-1] // 5 in history.points(CLUSTER, WINDOWS[0], 0)


async def test_it_survives_restarts_of_the_monitor_and_of_a_server(tmp_path):
    async def write(count):
        await put(table, *((b"row%d" % number, b"f", b"", b"v") for number in range(count)))

    async def draws_heat():
        return (await monitor.page("/heat")).data["heat"]

    async with LocalCluster() as cluster:
        table = await cluster.create(schema_of(f={}))
        await write(1)  # before any monitor: no one knows when
        async with monitor_of(cluster.hyperspace, dir=str(tmp_path)) as monitor:
            await write(10)
            await monitor.status()
            await cluster.restart("rs1")
            await write(100)
            await until(draws_heat)
        async with monitor_of(cluster.hyperspace, dir=str(tmp_path)) as monitor:
            assert await draws_heat()
            events = (await monitor.page("/events")).text
            assert (events.count("rs1 joined"), events.count("rs1 stopped"), events.count("master1 joined")) == (
                2,
                1,
                1,
            )
            await write(1000)
            await monitor.status()
        key = (await cluster.client.survey()).tables[0].key
    for subject in (CLUSTER, "server:rs1", f"table:{key}"):
        assert totals(tmp_path, subject) == [1110] * len(WINDOWS)


@pytest.mark.parametrize(("earlier", "last_slot"), [(Point(5), 201), (POINT, 200)], ids=["after a lull", "under load"])
def test_a_slot_that_has_just_begun_is_shown_unless_it_would_make_a_dip(earlier, last_slot):
    with closing(History(None)) as history, history.changing():
        history.add(CLUSTER, 1000, earlier)
        history.add(CLUSTER, 1005, Point(0.5, POINT.counts))
        assert Timeline(history, WINDOWS[0], 1005.5).slots[-1] == last_slot


def test_quantiles_lie_within_their_buckets():
    buckets = [0] * (len(LATENCY_BOUNDS) + 1)
    buckets[LATENCY_BOUNDS.index(0.001)], buckets[-1] = 98, 2
    point = Point(latencies=[Latency(buckets), Latency(), Latency()])
    assert point.quantile(Request.READ, 0.49) == pytest.approx(0.00075)
    assert (point.quantile(Request.READ, 0.99), point.quantile(Request.WRITE, 0.5)) == (10, None)


def test_merged_samples_keep_their_weights():
    merged = merge_samples([RowSample([b"a"] * 1000, 1000), RowSample([b"b", b"c"], 3000), RowSample()])
    assert merged.cells == 4000
    assert [merged.rows.count(row) / SAMPLE_ROWS for row in (b"a", b"b", b"c")] == [0.25, 0.375, 0.375]
