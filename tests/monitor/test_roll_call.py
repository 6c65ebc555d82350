"""The processes that no `--expect` names."""

from unittest.mock import AsyncMock, Mock

import pytest

from hypercell_idl.processes import ProcessInfo
from hypercell_monitor.cluster_state import ClusterState
from hypercell_monitor.roll_call import RollCall


@pytest.mark.parametrize("silent", ["a", "b"])
async def test_a_silent_broker_is_a_fault_that_its_namesake_does_not_hide(silent):
    pids = {"a": 7, "b": 7, silent: None}
    brokers = [ProcessInfo("dfsbroker", "dfs", "127.0.0.1:1", host, None, pid) for host, pid in pids.items()]
    roll_call = RollCall(Mock())
    roll_call.census = AsyncMock(**{"ask.return_value": brokers})
    await roll_call.take(has_catalog=True)
    state = ClusterState(0, expected=roll_call.complete([]))
    assert [fault for fault in state.health.faults if "dfs" in fault] == [f"dfs@{silent}:1 does not answer"]
    assert state.storage_faults == []

    await roll_call.take(has_catalog=False)  # nothing is known of them now
    assert ClusterState(0, expected=roll_call.complete([])).storage_faults == []
