"""Addresses, written `host:port`."""

from __future__ import annotations

from ipaddress import IPv4Address, IPv6Address, ip_address

from hypercell.model.errors import Code, HypercellError


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise HypercellError(Code.BAD_CONFIGURATION, f"'{address}' is not an address of the form HOST:PORT")
    return host.strip("[]"), int(port)


def ip_of(host: str) -> IPv4Address | IPv6Address:
    """A socket that listens on both versions shows an IPv4 peer in IPv6's form."""
    ip = ip_address(host)
    return (ip.ipv4_mapped or ip) if isinstance(ip, IPv6Address) else ip


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
