"""Many connections, and what they leave behind in a broker of their own."""

import resource
from contextlib import ExitStack, closing

import pytest

from hypercell.model.limits import MIB
from tests.support.thrift import Wire, client_on, fails, framed, idl, message, parse_reply, stored
from tests.support.waiting import eventually

SLACK_BYTES = 3 * MIB  # which the allocator may keep; less than 10,000 connections would leak at 320 bytes each


@pytest.fixture
def many_files():
    limits = soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def total(client, ns):
    return sum(int(entry.value) for entry in stored(client, ns, columns=["n"]))


@pytest.mark.long
def test_ten_thousand_short_connections_leave_nothing_behind(client, own_broker, namespace, ns):
    def visit(number):
        """As a CGI script might, it closes no handle. Twenty addresses share the work, to spare their ports."""
        with closing(Wire(own_broker.port, f"127.0.1.{1 + number % 20}")) as wire:
            visitor = client_on(wire)
            future = visitor.future_open()
            if number % 10 == 0:
                own = visitor.namespace_open(namespace)
                visitor.scanner_open(own, "t", idl.ScanSpec())
                visitor.async_scanner_open(own, "t", future, idl.ScanSpec())
                visitor.mutator_set_cell_as_array(visitor.mutator_open(own, "t"), ["visits", "n", "", "1"])
            return future

    for number in range(500):
        visit(number)
    eventually(lambda: total(client, ns) == 50)
    files, memory = own_broker.open_files(), own_broker.memory()
    futures = [visit(number) for number in range(10_000)]
    eventually(lambda: total(client, ns) == 1050)
    eventually(lambda: own_broker.open_files() <= files)
    assert own_broker.memory() < memory + SLACK_BYTES
    with closing(Wire(own_broker.port, "127.0.1.1")) as wire, fails(589828):
        client_on(wire).future_close(futures[-20])


def test_a_thousand_connections_at_once_leave_nothing_behind(client, dial, own_broker, many_files, namespace, ns):
    def ask_all(wires, calls):
        for wire, call in zip(wires, calls, strict=True):
            wire.write(framed(message(*call)))
        answers = [parse_reply(wire.receive())[2] for wire in wires]
        assert [answer.e for answer in answers if answer.e] == []
        return [getattr(answer, "success", None) for answer in answers]

    def crowd(size=1100):  # more than the broker's first limit on open files
        with ExitStack() as stack:
            wires = [stack.enter_context(closing(Wire(own_broker.port, "127.0.2.1"))) for _ in range(size)]
            own = client_on(wires[0]).namespace_open(namespace)
            ask_all(wires, [("set_cell_as_array", own, "t", [b"%d" % n, "a", "", b"%d" % n]) for n in range(size)])
            rows = ask_all(wires, [("get_row_as_arrays", own, "t", b"%d" % n) for n in range(size)])
            assert [int(cell[3]) for (cell,) in rows] == list(range(size))
            return ask_all(wires, [("scanner_open", own, "t", idl.ScanSpec())] * size)[-1]

    def settle():
        eventually(lambda: own_broker.open_files() <= files)
        return own_broker.memory()

    anchor = client_on(dial(port=own_broker.port))
    anchor.set_cell_as_array(anchor.namespace_open(namespace), "t", ["warm", "a"])
    files = own_broker.open_files()
    crowd()
    memory = settle()
    for _ in range(3):
        scanner = crowd()
        after = settle()
    assert after < memory + SLACK_BYTES
    with fails(589825):
        client_on(dial("127.0.2.1", own_broker.port)).scanner_close(scanner)


def test_a_client_that_leaves_a_large_reply_unread_holds_up_no_other(client, dial, own_broker, namespace, ns):
    client.set_cell_as_array(ns, "t", ["big", "a", "", bytes(MIB)])
    sleeper, other = dial(port=own_broker.port), client_on(dial(port=own_broker.port))
    own = other.namespace_open(namespace)
    call = framed(message("get_cells_serialized", own, "t", idl.ScanSpec([idl.RowInterval("big", True, "big")] * 32)))
    memory = own_broker.memory()
    sleeper.write(call * 20)
    size = int.from_bytes(sleeper.read(4))  # the reply has begun, and no socket buffer holds the rest
    for number in range(1, 51):
        other.set_cell_as_array(own, "t", ["sum", "n", "", "1"])
        assert int(other.get_cell(own, "t", "sum", "n")) == number
    assert own_broker.memory("VmHWM") < memory + 4 * size  # one reply is held, and not twenty
    assert len(sleeper.read(size)) == size > 32 * MIB
