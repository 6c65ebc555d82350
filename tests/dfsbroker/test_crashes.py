"""The local backend's promises, on a disk that crashes, fills and fails, and with a second broker racing it."""

import errno
import random
from contextlib import suppress
from itertools import count

import pytest

from hypercell.model.errors import Code, Fenced, HypercellError, Unavailable
from hypercell.storage.interface import segment_path
from hypercell_dfsbroker.local.backend import LocalBackend
from hypercell_dfsbroker.local.logs import MAX_OPEN_SEGMENTS
from tests.support.crashfs import CrashFs
from tests.support.storage import DirectStorage, fails_with

SEEDS = range(150)
SEGMENT = segment_path("log", 0)


def broker_on(fs):
    return LocalBackend(fs.mount())


def append(backend, offset, data, sync=True, segment=0):
    backend.logs.append("log", segment, offset, memoryview(data), sync)


def at_step(fs, number, action):
    """Run `action` once, ahead of the given step from now. Return a list that then gets its result."""
    steps, results = count(), []

    def before_step(*_):
        if next(steps) == number:
            fs.before_step = None
            results.append(action())

    fs.before_step = before_step
    return results


def lost_after_crash(seed, ignore_syncs=False):
    """Write files and a log until a crash at a random step. Return the paths that lack acknowledged bytes."""
    rng, fs, promised = random.Random(seed), CrashFs(), {}
    fs.ignore_syncs = ignore_syncs
    backend, segment, written = broker_on(fs), 0, b""
    at_step(fs, rng.randrange(150), lambda: fs.crash(rng))
    with suppress(Unavailable):
        for number in count():
            data, action = rng.randbytes(rng.choice([0, 5, 200])), rng.random()
            if action < 0.2:
                file = backend.create(path := f"t/{number % 3}/g/{number}")
                file.append(memoryview(data))
                if rng.random() < 0.7:
                    file.finish()
                    promised[path] = data
                elif rng.random() < 0.5:
                    backend.delete([path])
            elif action < 0.25:
                backend.put(path := f"p/{number}", memoryview(data))
                promised[path] = data
            elif action < 0.3:
                segment, written = segment + 1, b""
            elif action < 0.4:
                backend = broker_on(fs)
            else:
                append(backend, len(written), data, sync := rng.random() < 0.5, segment)
                written += data
                if sync:
                    promised[segment_path("log", segment)] = written
    return [path for path, data in promised.items() if path not in fs.files() or not fs.contents(path).startswith(data)]


def test_what_was_acknowledged_survives_a_crash():
    assert {seed: lost for seed in SEEDS if (lost := lost_after_crash(seed))} == {}


@pytest.mark.parametrize("seed", range(40))
def test_a_put_that_meets_a_crash_leaves_the_whole_file_or_none(seed):
    rng, fs, data = random.Random(seed), CrashFs(), b"x" * 200
    backend = broker_on(fs)
    at_step(fs, seed % 10, lambda: fs.crash(rng))
    with suppress(Unavailable):
        backend.put("a/b", memoryview(data))
    assert "a/b" not in fs.files() or fs.contents("a/b") == data


def test_that_test_fails_without_syncs():
    assert sum(bool(lost_after_crash(seed, ignore_syncs=True)) for seed in SEEDS) > len(SEEDS) / 3


def test_a_crash_loses_tears_reorders_and_resurrects():
    outcomes = set()
    for seed in SEEDS:
        backend = broker_on(fs := CrashFs())
        backend.create("deleted").finish()
        append(backend, 0, b"s" * 10)
        append(backend, 10, b"u" * 200, sync=False)
        backend.delete(["deleted"])
        fs.crash(random.Random(seed))
        tail = fs.contents(SEGMENT).removeprefix(b"s" * 10)
        outcomes.add("hole" if b"\0u" in tail else {b"": "lost", b"u" * 200: "whole"}.get(tail, "torn"))
        outcomes.add("resurrected" if "deleted" in fs.files() else "gone")
    assert outcomes == {"lost", "whole", "torn", "hole", "resurrected", "gone"}


@pytest.mark.parametrize("sync_failed", [False, True])
def test_a_fence_and_all_that_it_measured_survive_a_crash(sync_failed):
    for seed in range(20):
        backend = broker_on(fs := CrashFs())
        append(backend, 0, b"a" * 100, sync=False)
        if sync_failed:
            fs.fail_next_sync()
            with fails_with(Code.STORAGE_FAILED):
                backend.logs.fence("log")
        assert backend.logs.fence("log") == {0: 100}
        assert backend.logs.fence("never written") == {}
        fs.crash(random.Random(seed))
        assert fs.contents(SEGMENT) == b"a" * 100
        for log in ("log", "never written"):
            with pytest.raises(Fenced):
                broker_on(fs).logs.append(log, 1, 0, memoryview(b""), True)


@pytest.mark.parametrize("segment", [0, 1], ids=["same segment", "new segment"])
@pytest.mark.parametrize("fault", [None, CrashFs.fail_next_write, CrashFs.fail_next_sync])
def test_another_broker_fences_at_each_step_of_an_append(segment, fault):
    def fence():
        with suppress(HypercellError):  # it met the fault
            return other.logs.fence("log")

    for step in count():
        writer, other = broker_on(fs := CrashFs()), broker_on(fs)
        append(writer, 0, b"old")
        offset, acknowledged = (0 if segment else 3), False
        if fault:
            fault(fs, segment_path("log", segment))
        fenced = at_step(fs, step, fence)
        with suppress(HypercellError):
            append(writer, offset, b"newer", segment=segment)
            acknowledged = True
        if not fenced:
            break
        lengths = fenced[0] or fence() or fence()
        assert not acknowledged or lengths[segment] == offset + 5, step
        assert all(fs.files()[segment_path("log", number)] >= size for number, size in lengths.items()), step
    assert step >= 4


@pytest.mark.parametrize("segment", [0, 1], ids=["same segment", "new segment"])
def test_another_broker_appends_at_each_step_of_a_fence(segment):
    def try_append():
        with suppress(Fenced):
            append(writer, offset, b"newer", sync=False, segment=segment)
            return True

    outcomes = set()
    for step in count():
        writer, other = broker_on(fs := CrashFs()), broker_on(fs)
        append(writer, 0, b"old")
        offset = 0 if segment else 3
        acknowledged = at_step(fs, step, try_append)
        lengths = other.logs.fence("log")
        if not acknowledged:
            break
        outcomes.add(acknowledged[0])
        assert not acknowledged[0] or lengths[segment] == offset + 5, step
        fs.crash(random.Random(step))
        assert all(fs.files()[segment_path("log", number)] >= size for number, size in lengths.items()), step
    assert outcomes == {True, None}


@pytest.mark.parametrize("has_holes", [True, False])
def test_an_append_whose_sync_failed_is_invalidated_and_its_segment_takes_no_more(has_holes):
    backend = broker_on(fs := CrashFs())
    fs.has_holes = has_holes
    append(backend, 0, b"good")
    fs.fail_next_sync()
    with fails_with(Code.STORAGE_FAILED, SEGMENT):
        append(backend, 4, b"bad")
    assert fs.contents(SEGMENT) == b"good\0\0\0"
    with fails_with(Code.STORAGE_FAILED, "a sync of it failed"):
        append(backend, 4, b"")
    append(backend, 0, b"next", segment=1)
    assert backend.logs.fence("log") == {0: 7, 1: 4}


@pytest.mark.parametrize("fault", [CrashFs.fail_next_write, CrashFs.fail_next_sync])
def test_a_file_that_met_a_failure_cannot_be_finished(fault):
    file = broker_on(fs := CrashFs()).create("file")
    fault(fs, error=errno.EDQUOT)
    with fails_with(Code.STORAGE_FULL):
        file.append(memoryview(b"data"))
        file.finish()
    with fails_with(Code.STORAGE_FAILED):
        file.finish()


def test_a_full_disk_refuses_whole_appends_and_mends_itself():
    backend = broker_on(fs := CrashFs(capacity=10))
    append(backend, 0, b"123456")
    with fails_with(Code.STORAGE_FULL, "No space left"):
        append(backend, 6, b"too long")
    assert fs.contents(SEGMENT) == b"123456\0\0\0\0"
    append(backend, 0, b"room", segment=1)
    backend.logs.trim("log", 2)
    append(backend, 0, b"0123456789", segment=2)
    assert broker_on(fs).logs.fence("log") == {2: 10}


def test_a_segment_that_was_closed_to_make_room_goes_on():
    backend = broker_on(fs := CrashFs())
    append(backend, 0, b"a")
    for number in range(MAX_OPEN_SEGMENTS):
        backend.logs.append(f"other{number}", 0, 0, memoryview(b""), False)
    steps = []
    fs.before_step = lambda *step: steps.append(step)
    append(backend, 1, b"b")
    assert ("open", SEGMENT) in steps
    assert fs.contents(SEGMENT) == b"ab"


def test_damage_outlasts_a_crash():
    append(broker_on(fs := CrashFs()), 0, b"000")
    fs.damage(SEGMENT, 1)
    fs.crash(random.Random(0))
    assert fs.contents(SEGMENT) == b"010"


async def test_a_dead_process_changes_nothing():
    storage = DirectStorage.over(fs := CrashFs())
    storage.lose_next_append_reply()
    with pytest.raises(Unavailable):
        await storage.append_log("log", 0, 0, b"kept", True)
    writer = await storage.create("file")
    under_way = storage.append_log("log", 1, 0, b"x", True)
    storage.disconnect()
    for call in (under_way, writer.append(b"x"), storage.trim_log("log", None), storage.fence_log("log")):
        with pytest.raises(Unavailable):
            await call
    await writer.abort()
    assert fs.files() == {"file": 0, SEGMENT: 4}
