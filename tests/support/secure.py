"""Certificates, and clients that show them."""

import contextlib
import socket
import ssl

import pytest

from hypercell.cli.authority import Authority
from hypercell.client.client import Client
from hypercell.model.errors import Code, HypercellError
from hypercell.rpc.address import split_address
from hypercell.rpc.credentials import SERVICE_NAME, Credentials
from hypercell.runtime.settings import Settings
from tests.support.thrift import Wire, client_on

PATIENCE = 60


class Certs:
    """Issues credentials as they are asked for, from the CA of a cluster's directory or from a new one."""

    def __init__(self, folder):
        self.folder = folder
        if not (folder / "ca.key").exists():
            folder.mkdir(parents=True, exist_ok=True)
            made = Authority.new()
            (folder / "ca.key").write_bytes(made.key_pem)
            (folder / "ca.pem").write_bytes(made.certificate_pem)
        self.authority = Authority.load(folder / "ca.key", folder / "ca.pem")
        self.service = self[SERVICE_NAME]

    def __getitem__(self, name):
        if not (path := self.folder / f"{name}.pem").exists():
            path.write_bytes(self.authority.issue(name, days=1))
        return Credentials(path)

    def context(self, shown=None):
        """Return a client's TLS context that trusts this CA, and shows any credentials, or none."""
        context = ssl.create_default_context(cafile=self.folder / "ca.pem")
        if shown:
            context.load_cert_chain(shown.path)
        return context


@contextlib.asynccontextmanager
async def native(hyperspace, credentials):
    client = await Client.connect(hyperspace, Settings(request_timeout=PATIENCE), credentials=credentials)
    try:
        yield client
    finally:
        await client.close()


class SecureWire(Wire):
    def __init__(self, address, context):
        self.socket = socket.create_connection(split_address(address), PATIENCE)
        if context:
            self.socket = context.wrap_socket(self.socket, server_hostname="localhost")
        self._reader = self.socket.makefile("rb")
        self.read, self.write = self._reader.read, self.socket.sendall


def thrift(address, context):
    return contextlib.closing(client_on(SecureWire(address, context)))


@contextlib.contextmanager
def denied(phrase="", code=Code.ACCESS_DENIED):
    with pytest.raises(HypercellError) as caught:
        yield caught
    assert (caught.value.code, phrase in caught.value.cause) == (code, True), caught.value
