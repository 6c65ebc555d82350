"""The gateways, as the nodes of the ring that drivers expect.

Any gateway serves any key. Tokens only let a driver spread its requests, and let a job split a scan.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from functools import cached_property
from ipaddress import ip_address
from uuid import UUID

from msgspec import Struct

from hypercell.rpc.address import join_address

MIN_TOKEN = -(2**63)  # as the end of a range, it means the end of the ring
RING_SIZE = 2**64
TOKENS_PER_NODE = 16


class Node(Struct, frozen=True, order=True, dict=True):
    """Its id and its tokens follow from its address, so a gateway that restarts is the same node."""

    host: str  # an IP address
    port: int
    cluster: str  # the cluster's id

    @property
    def address(self) -> str:
        return join_address(self.host, self.port)

    @cached_property
    def id(self) -> UUID:
        return UUID(bytes=self._digest("id")[:16], version=4)

    @cached_property
    def tokens(self) -> list[int]:
        """One in each equal part of the ring, which gives the nodes nearly equal shares."""
        part = RING_SIZE // TOKENS_PER_NODE
        offsets = (1 + int.from_bytes(self._digest(str(index))) % (part - 1) for index in range(TOKENS_PER_NODE))
        return [MIN_TOKEN + index * part + offset for index, offset in enumerate(offsets)]

    def _digest(self, purpose: str) -> bytes:
        return hashlib.sha256(f"{self.cluster} {ip_address(self.host)} {self.port} {purpose}".encode()).digest()


class Ring:
    def __init__(self, local: Node, nodes: Iterable[Node]) -> None:
        self.local = local
        self.peers = sorted(set(nodes) - {local})
        self.owners = dict(sorted((token, node) for node in (local, *self.peers) for token in node.tokens))

    def local_ranges(self) -> list[tuple[int, int]]:
        """Each is (start, end]. The one that wraps round is given as two."""
        tokens = [*self.owners]
        ranges = zip([MIN_TOKEN, *tokens], [*tokens, MIN_TOKEN], strict=True)
        return [(start, end) for start, end in ranges if self.owners.get(end, self.owners[tokens[0]]) == self.local]
