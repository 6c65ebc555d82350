"""Addresses, written `host:port`."""

from __future__ import annotations

from hypercell.model.errors import Code, HypercellError


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise HypercellError(Code.BAD_CONFIGURATION, f"'{address}' is not an address of the form HOST:PORT")
    return host.strip("[]"), int(port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
