from contextlib import closing
from types import SimpleNamespace

from hypercell_monitor.cluster_state import ClusterState
from hypercell_monitor.events import note_members
from hypercell_monitor.history import History


def test_a_server_that_restarts_between_two_polls_is_last_said_to_have_joined():
    with closing(History(None)) as history, history.changing():
        for time, incarnation in ((1000, "rs1-0000000001"), (1010, "rs1-0000000002")):
            server = SimpleNamespace(name="rs1", incarnation=incarnation, metrics=SimpleNamespace(uptime=3))
            note_members(history, ClusterState(time, servers=[server]))
        assert [event.kind for event in history.events()] == ["joined", "left", "joined"]
