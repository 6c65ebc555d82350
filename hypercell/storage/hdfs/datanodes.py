"""Finds DataNodes that have gone silent, as a frozen or vanished machine does.

Hadoop routes round a DataNode that refuses connections at once, but waits over a minute for a silent one. It waits
again for each new file, until the NameNode declares the node dead ten minutes later. A shorter timeout in the client
does not help: it then blames the first node of the pipeline, whichever is silent. So we ask each node directly.
"""

from __future__ import annotations

import logging
import socket
import threading
import time
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any

from hypercell.storage.hdfs.worker import in_background

ANSWER_SECONDS = 3.0
RECHECK_SECONDS = 1.0  # between probes of a silent node
FORGET_SECONDS = 900.0  # by then the NameNode no longer offers it

logger = logging.getLogger(__name__)


class State(Enum):
    UP = auto()
    REFUSING = auto()
    SILENT = auto()


@dataclass(frozen=True)
class DataNode:
    host: str
    data_port: int
    rpc_port: int
    heartbeat_ms: int = field(compare=False)  # its latest, by the NameNode's clock
    info: Any = field(compare=False)  # Hadoop's DatanodeInfo

    def __str__(self) -> str:
        return f"{self.host}:{self.data_port}"

    def probe(self, seconds: float = ANSWER_SECONDS) -> State:
        """Connect and hang up. Only a running process hangs up in turn; the kernel accepts for a frozen one too."""
        try:
            with socket.create_connection((self.host, self.rpc_port), seconds) as connection:
                connection.shutdown(socket.SHUT_WR)
                connection.recv(1)
        except ConnectionError:
            return State.REFUSING
        except OSError:
            return State.SILENT
        return State.UP


class Watch:
    """Remembers each silent DataNode until it answers again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._silent: set[DataNode] = set()

    def silent(self) -> list[DataNode]:
        with self._lock:
            return list(self._silent)

    def examine(self, pipeline: list[DataNode]) -> dict[DataNode, State]:
        """Return the nodes that have failed. If none is up, the fault may be ours, and none is blamed."""
        known = self.silent()
        probes = {node: in_background(node.probe) for node in pipeline if node not in known}
        states = {node: probes[node].result() if node in probes else State.SILENT for node in pipeline}
        if State.UP not in states.values():
            return {}
        with self._lock:
            for node in probes:
                if states[node] is State.SILENT and node not in self._silent:
                    logger.warning("DataNode %s does not answer; new blocks avoid it", node)
                    self._silent.add(node)
                    in_background(partial(self._await_return, node))
        return {node: state for node, state in states.items() if state is not State.UP}

    def would_delay_recovery(self, pipeline: list[DataNode], stale_ms: int) -> bool:
        """Whether a lease recovery would end sooner if it began later.

        The NameNode gives the job to the node with the latest heartbeat, and tries another only after 90 s. That node
        waits a minute or more for a silent one, unless the NameNode counts it as stale and has two others.
        """
        failed = self.examine(pipeline)
        up = [node.heartbeat_ms for node in pipeline if node not in failed]
        return any(
            max(up) - node.heartbeat_ms <= (stale_ms if state is State.SILENT and len(up) >= 2 else 0)
            for node, state in failed.items()
        )

    def _await_return(self, node: DataNode) -> None:
        deadline = time.monotonic() + FORGET_SECONDS
        while time.monotonic() < deadline and node.probe() is State.SILENT:
            time.sleep(RECHECK_SECONDS)
        with self._lock:
            self._silent.remove(node)


WATCH = Watch()  # shared by all the clients of a process
