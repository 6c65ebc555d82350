"""Who may do what to a node. These are ZooKeeper's rules, with the schemes `world` and `x509`, and four more:

- Only services change anything, so no user can fill the tree or take a name before the cluster does.
- Only a peer that may list the nearest existing ancestor learns that a node is missing, so names cannot be guessed.
- A peer without a certificate is admitted only while a cluster has roles. It needs the servers' addresses to log in.
- A peer whose certificate a cluster has revoked is refused every request, with a status that tells its client why.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from enum import IntFlag

from hypercell.catalog.records import CLUSTER, REVOKED, ROLES, RevokedRecord, decode
from hypercell.model.errors import HypercellError
from hypercell.rpc.credentials import Peer
from hypercell_hyperspace.tree import Node, Tree
from hypercell_idl.roles import Revoked


class Permission(IntFlag):
    READ = 1
    WRITE = 2
    CREATE = 4  # a child
    DELETE = 8  # a child
    ADMIN = 16


def permits(node: Node, peer: Peer, any_of: Permission) -> bool:
    matching = (("world", "anyone"), ("x509", peer.subject))
    return any(granted & any_of.value and (scheme, who) in matching for granted, scheme, who in node.acl)


def has_roles(tree: Tree) -> bool:
    return any(root + ROLES in tree.nodes for root in _catalogs(tree))


def is_revoked(tree: Tree, peer: Peer) -> bool:
    if peer.certificate is None or peer.user is None:
        return False
    nodes = filter(None, (tree.nodes.get(root + REVOKED) for root in _catalogs(tree)))
    return any(_revocations(node.data or b"").get(peer.name, Revoked()).covers(peer.certificate) for node in nodes)


@functools.lru_cache(maxsize=16)
def _revocations(data: bytes) -> dict[str, Revoked]:
    try:
        return decode(REVOKED, data, RevokedRecord).revoked
    except HypercellError:  # the servers fail on it too, and so give no user anything
        return {}


def _catalogs(tree: Tree) -> Iterator[str]:
    """Yield their roots. They may lie at any depth, but not inside each other."""
    roots = [""]
    while roots:
        if (root := roots.pop()) + CLUSTER in tree.nodes:
            yield root
        else:
            roots += (f"{root}/{name}" for name in tree.children.get(root or "/", ()))


def may_read(tree: Tree, path: str, peer: Peer, any_of: Permission) -> bool:
    if node := tree.nodes.get(path):
        return permits(node, peer, any_of)
    if peer.user is None:
        return True
    nearest = "/"  # found from the top, so that the work is bounded by the tree's depth and not by the path's
    end = 0
    while (end := path.find("/", end + 1)) > 0 and path[:end] in tree.nodes:
        nearest = path[:end]
    return permits(tree.nodes[nearest], peer, Permission.READ)
