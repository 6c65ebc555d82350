"""A DFS broker that appends to a log whether it is fenced or not, to show that the checker notices."""

from unittest import mock

from dfsbroker.local.logs import LocalLogs
from dfsbroker.service import serve
from hypercell.service import run_service


def _look_away(logs, fence):
    pass


with mock.patch.object(LocalLogs, "_refuse_if_fenced", new=_look_away):
    run_service("dfsbroker", serve)
