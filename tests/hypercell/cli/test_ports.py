import socket

from hypercell.rpc.address import split_address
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
