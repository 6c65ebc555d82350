"""Where a catalog is: `HOST:PORT[,HOST:PORT...][/chroot]`, in ZooKeeper's form."""

from __future__ import annotations

import re

from hypercell.model.errors import Code, HypercellError

DEFAULT_ROOT = "/hypercell"
MAX_ROOT_BYTES = 200  # it is part of every path in a transaction

_SCHEME = re.compile(r"(?<![^,])[A-Za-z][A-Za-z0-9+.-]*://")
_ROOT = re.compile(r"(/(?!\.\.?(/|\Z))[^/\x00-\x1f\x7f-\x9f\ud800-\uf8ff\ufff0-\U0010ffff]+)+")  # ZooKeeper's rule


def split_hosts(hosts: str) -> tuple[str, str]:
    """Return the servers, and the node below which the catalog lies."""
    if _SCHEME.search(hosts):
        cause = f"the catalog's address is HOST:PORT, not a URL; write {_SCHEME.sub('', hosts).rstrip('/')!r}"
        raise HypercellError(Code.BAD_CONFIGURATION, cause)
    servers, slash, chroot = hosts.partition("/")
    root = (slash + chroot).rstrip("/") or DEFAULT_ROOT
    if not _ROOT.fullmatch(root):
        problem = "has an empty part, a `.` or `..`, or a character that ZooKeeper refuses"
    elif len(root.encode()) > MAX_ROOT_BYTES:
        problem = f"is longer than {MAX_ROOT_BYTES} bytes"
    elif root.split("/")[1] == "zookeeper":
        problem = "is reserved by ZooKeeper"
    else:
        return servers, root
    raise HypercellError(Code.BAD_CONFIGURATION, f"the chroot {root!r} {problem}")


def ensemble_warning(hosts: str) -> str | None:
    servers, _ = split_hosts(hosts)
    if len({server.strip() for server in servers.split(",")}) != 2:
        return None
    return f"{servers} names two ZooKeeper nodes; an ensemble of two stops when either does, so run three"
