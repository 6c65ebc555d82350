"""`up --listen`: where clients reach Thrift, CQL and the dashboard. The other services stay on loopback."""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import socket
import struct
from dataclasses import dataclass

from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.address import ip_of
from hypercell.service.roles import LOOPBACK
from hypercell.supervisor.ports import reserve

PUBLIC_ROLES = ("thriftbroker", "cqlbroker", "monitor")
SIOCGIFADDR = 0x8915  # from linux/sockios.h
_INTERFACE = struct.Struct("16s4x4s16x")  # struct ifreq: a name, and an IPv4 address


@dataclass(frozen=True)
class Listening:
    host: str = LOOPBACK
    insecure: bool = False
    advertise: str = ""  # the address that the CQL gateway gives to drivers, if not the one where it listens

    @classmethod
    def chosen(cls, options: argparse.Namespace, has_tls: bool) -> Listening:
        host = options.listen.strip("[]")
        try:
            ips = [ip_of(str(address[0])) for *_, address in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)]
        except (socket.gaierror, UnicodeError) as error:
            cause = f"--listen takes a name or an IP address of this machine, with no port, not '{options.listen}'"
            raise HypercellError(Code.BAD_CONFIGURATION, f"{cause} ({error})") from None
        if not (has_tls or options.insecure or all(ip.is_loopback for ip in ips)):
            raise HypercellError(
                Code.BAD_CONFIGURATION,
                f"anyone who can reach {host} could read and change the data; turn TLS on with "
                f"`hypercell certs --dir {options.dir}`, or add --insecure to listen there anyway",
            )
        try:
            with reserve(0, host):
                pass
        except OSError as error:
            raise HypercellError(Code.BAD_CONFIGURATION, f"cannot listen at {host}: {error.strerror}") from None
        advertise = options.advertise
        if not advertise and ips[0].is_unspecified:
            if ips[0].version == 6:
                cause = f"--listen {host} does not say where CQL drivers reach this machine; give that in --advertise"
                raise HypercellError(Code.BAD_CONFIGURATION, cause)
            advertise = _own_address()
        return cls(host, options.insecure, advertise)

    def flags_for(self, role: str) -> list[str]:
        flags = ["--insecure"] if self.insecure and role in PUBLIC_ROLES else []
        return [*flags, f"--advertise={self.advertise}"] if self.advertise and role == "cqlbroker" else flags


def for_browsers(address: str) -> str:
    """They refuse a wildcard."""
    host, _, port = address.rpartition(":")
    return {"0.0.0.0": f"{LOOPBACK}:{port}", "[::]": f"[::1]:{port}"}.get(host, address)


def _own_address() -> str:
    """Return the first interface's that is not loopback. The host name would not do: Debian's is 127.0.1.1."""
    with socket.socket(type=socket.SOCK_DGRAM) as handle:
        for _, name in sorted(socket.if_nameindex()):
            with contextlib.suppress(OSError):  # it has no IPv4 address
                _, packed = _INTERFACE.unpack(fcntl.ioctl(handle, SIOCGIFADDR, _INTERFACE.pack(name.encode(), b"")))
                if not ip_of(address := socket.inet_ntoa(packed)).is_loopback:
                    return address
    return LOOPBACK
