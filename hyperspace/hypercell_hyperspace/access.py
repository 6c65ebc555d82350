"""Who may do what to a node. These are ZooKeeper's rules, with the schemes `world` and `x509`, and three more:

- Only services change anything, so no user can fill the tree or take a name before the cluster does.
- Only a peer that may list the nearest existing ancestor learns that a node is missing, so names cannot be guessed.
- A peer without a certificate is admitted only while a cluster has roles. It needs the servers' addresses to log in.
"""

from __future__ import annotations

from enum import IntFlag

from hypercell.catalog.records import CLUSTER, ROLES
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


def has_roles(tree: Tree) -> bool:
    """Look for catalogs, which may lie at any depth, but not inside them."""
    roots = [""]
    while roots:
        if (root := roots.pop()) + CLUSTER not in tree.nodes:
            roots += (f"{root}/{name}" for name in tree.children.get(root or "/", ()))
        elif root + ROLES in tree.nodes:
            return True
    return False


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
