import socket
from contextlib import ExitStack

from hypercell.cli import _parser
from hypercell.rpc.address import split_address
from hypercell.service.roles import DEFAULT_PORTS
from hypercell.supervisor.plan import make_plan
from hypercell.supervisor.ports import reserve, reserve_preferably


def test_only_one_cluster_gets_the_usual_port_even_before_it_listens():
    with reserve() as usual:
        port = split_address(usual)[1]
        with reserve_preferably(port) as first, reserve_preferably(port) as second:
            assert first == usual != second
        with reserve_preferably(port) as later:
            assert later == usual
        with socket.create_server(split_address(usual)), reserve_preferably(port) as beside_a_stranger:
            assert beside_a_stranger != usual


def test_the_gateway_takes_its_usual_port_or_else_a_free_one(tmp_path, monkeypatch):
    def planned(*flags):
        options = _parser().parse_args(["up", f"--dir={tmp_path}", "--thrift-port=0", "--monitor-port=0", *flags])
        with ExitStack() as held:
            return make_plan(options, {}, held).state.address_of("cqlbroker")

    with reserve() as usual:
        monkeypatch.setitem(DEFAULT_PORTS, "cqlbroker", port := split_address(usual)[1])
        assert planned() == usual != planned(f"--thrift-port={port}")
        with socket.create_server(split_address(usual)):
            assert planned() != usual
