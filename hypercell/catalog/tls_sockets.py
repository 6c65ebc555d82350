"""TLS sockets for kazoo. Its own TLS support would trust the system's CAs, and accept any certificate as a server's."""

from __future__ import annotations

import contextlib
import io
import math
import os
import socket
import ssl
import struct
from collections.abc import Callable, Sequence
from typing import Any

from kazoo.handlers.threading import SequentialThreadingHandler

from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.address import join_address
from hypercell.rpc.credentials import CERT_VARIABLE, SERVICE_NAME, Credentials

PROBE_SECONDS = 1
# A request to resume a session that does not exist. The server replies, and creates no session.
_PLAIN_GREETING = struct.pack(">iiqiqi16x", 44, 0, 0, 1000, 1, 16)
_TOO_MANY = "ZooKeeper also does that if it has maxClientCnxns connections from this machine (60 by default)"


class _PipeEnd(io.FileIO):
    send = io.FileIO.write
    recv = io.FileIO.read


class TlsSocketHandler(SequentialThreadingHandler):  # type: ignore[misc]
    """Runs on kazoo's thread. It calls `refused` for a failure that retrying cannot fix."""

    def __init__(self, credentials: Credentials | None, refused: Callable[[HypercellError], None]) -> None:
        super().__init__()
        self.hint = ""  # why there is no connection yet, for error messages
        self.check_address: Callable[[], None] = lambda: None  # raises OSError to skip the address
        self.patience = math.inf  # seconds for which a node may be silent before the next one is tried
        self._credentials = credentials
        self._refused = refused

    def create_socket_pair(self) -> tuple[_PipeEnd, _PipeEnd]:
        """kazoo wakes its thread with a byte for each call. A socket would block the caller after a few hundred."""
        reading, writing = os.pipe()
        return _PipeEnd(reading, "r"), _PipeEnd(writing, "w")

    def create_connection(self, address: tuple[str, int], timeout: float, **_: object) -> socket.socket:
        self.check_address()
        plain: socket.socket = super().create_connection(address=address, timeout=min(timeout, self.patience))
        if self._credentials is None:
            return plain
        try:
            return self._credentials.client.wrap_socket(plain, server_hostname=SERVICE_NAME)
        except ssl.SSLCertVerificationError as error:
            self._refused(self._credentials.untrusted_error(join_address(*address), error))
            raise
        except TimeoutError:  # a frozen server, on which the probe below would only lose time
            raise
        except OSError:
            self.hint = f"; it broke off the TLS handshake: {_TOO_MANY}"
            if _speaks_plaintext(address):
                cause = f"{join_address(*address)} runs without TLS, and takes no certificate"
                advice = f"leave {self._credentials.path} out of --cert and {CERT_VARIABLE}"
                if self._credentials.login:
                    cause = f"{join_address(*address)} runs without TLS, and takes no password"
                    advice = "it lets everyone do everything"
                self._refused(HypercellError(Code.BAD_CONFIGURATION, f"{cause}; {advice}"))
            raise

    def diagnose_disconnect(self, address: tuple[str, int], *, probe: bool) -> None:
        """Diagnose a server that accepted the connection and closed it without a reply. `probe` may connect again."""
        if self._credentials and self._credentials.login:
            cause = f"{join_address(*address)} demands a certificate: the cluster has no role yet"
            self._refused(HypercellError(Code.ACCESS_DENIED, f"{cause}, or its ZooKeeper lacks ssl.clientAuth=want"))
        elif self._credentials:
            self.hint = f"; it hung up after the TLS handshake, so it may not trust {self._credentials.path}"
        elif probe and _speaks_tls(address):
            cause = f"{join_address(*address)} demands a certificate; give one with --cert or in {CERT_VARIABLE}"
            self._refused(HypercellError(Code.ACCESS_DENIED, f"{cause}, or log in with --user"))
        else:
            self.hint = f"; it hung up without a reply. Is that the catalog's port? {_TOO_MANY}, or has no quorum"

    def select(self, readers: Sequence[Any], *others: Any) -> Any:
        """One TLS record may hold several replies, and `select` does not see those already decrypted and buffered."""
        if self._credentials and (ready := [each for each in readers if _has_pending(each)]):
            return ready, [], []
        return super().select(readers, *others)


def _has_pending(reader: object) -> bool:
    return isinstance(reader, ssl.SSLSocket) and reader.pending() > 0


def _speaks_plaintext(address: tuple[str, int]) -> bool:
    """Probe for a server without TLS. Its reply starts with a small length, so with byte 0; a TLS record never does."""
    with contextlib.suppress(OSError), socket.create_connection(address, PROBE_SECONDS) as plain:
        plain.sendall(_PLAIN_GREETING)
        return plain.recv(1) == b"\0"
    return False


def _speaks_tls(address: tuple[str, int]) -> bool:
    """Probe for a TLS server. No CA is trusted here, so a verification error means that it speaks TLS."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with contextlib.suppress(OSError), socket.create_connection(address, PROBE_SECONDS) as plain:
        try:
            context.wrap_socket(plain, server_hostname=SERVICE_NAME).close()
        except ssl.SSLCertVerificationError:
            return True
    return False
