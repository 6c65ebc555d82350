"""Who may do what to a node. These are ZooKeeper's rules, with the schemes `world` and `x509`, and two more:

- Only services change anything, so no user can fill the tree or take a name before the cluster does.
- Only a peer that may list the nearest existing ancestor learns that a node is missing, so names cannot be guessed.
"""

from __future__ import annotations

from enum import IntFlag

from hypercell.rpc.credentials import Peer
from hypercell_hyperspace.tree import Node, Tree


class Permission(IntFlag):
    READ = 1
    WRITE = 2
    CREATE = 4  # a child
    DELETE = 8  # a child
    ADMIN = 16


def permits(node: Node, peer: Peer, any_of: Permission) -> bool:
    matching = (("world", "anyone"), ("x509", peer.subject))
    return any(granted & any_of.value and (scheme, who) in matching for granted, scheme, who in node.acl)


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
