"""The two ways to cell tables: the native client and the Thrift broker. Each raises `HypercellError` for a failure."""

import asyncio
import contextlib

from thriftpy2.contrib.aio.protocol import TAsyncBinaryProtocolFactory
from thriftpy2.contrib.aio.transport import TAsyncFramedTransportFactory
from thriftpy2.rpc import make_aio_client
from thriftpy2.transport import TTransportException

from hypercell.model.errors import Code, Unavailable, error_for
from hypercell.model.scanspec import RowInterval, ScanSpec
from hypercell.rpc.address import split_address
from hypercell_idl.thrift import client as idl
from tests.support.local import pack

THRIFT_PATIENCE_SECONDS = 10


class Native:
    def __init__(self, client, path):
        self._client = client
        self._path = path

    async def write(self, cells):
        table = await self._client.table(self._path)
        await table.write(await pack(table, cells))

    async def check_and_put(self, row, family, expected, cells):
        table = await self._client.table(self._path)
        return await table.check_and_put(row, family, b"", expected, await pack(table, cells))

    async def increment(self, row, family, amount):
        table = await self._client.table(self._path)
        return await table.increment(row, family, b"", amount)

    async def get_row(self, row):
        table = await self._client.table(self._path)
        return [cell[:5] for cell in (await table.get_row(row)).unpack()]

    async def scan(self, first, last, reverse, stale=None):
        table = await self._client.table(self._path)
        pages = table.scan(
            ScanSpec(row_intervals=(RowInterval(first, True, last, True),), reverse=reverse, stale=stale)
        )
        return [cell[:5] async for page in pages for cell in page.unpack()]


class Thrift:
    """Each call has a connection of its own, so that no late reply can be taken for another's."""

    def __init__(self, addresses, tls, path, rng):
        self._addresses, self._tls, self._rng = addresses, tls, rng
        self._table = path.lstrip("/")

    async def write(self, cells):
        async with self._connect() as (broker, root):
            await broker.set_cells(root, self._table, [_struct(*cell) for cell in cells])

    async def check_and_put(self, row, family, expected, cells):
        check = idl.CellCheck(row, family, expected)
        async with self._connect() as (broker, root):
            return await broker.check_and_put(root, self._table, check, [_struct(*cell) for cell in cells])

    async def increment(self, row, family, amount):
        async with self._connect() as (broker, root):
            return await broker.increment(root, self._table, row, family, amount)

    async def get_row(self, row):
        async with self._connect() as (broker, root):
            return _plain(await broker.get_row(root, self._table, row))

    async def scan(self, first, last, reverse):
        spec = idl.ScanSpec(row_intervals=[idl.RowInterval(first, True, last, True)], reverse=reverse)
        async with self._connect() as (broker, root):
            scanner, cells = await broker.scanner_open(root, self._table, spec), []
            while batch := await broker.scanner_get_cells(scanner):
                cells += _plain(batch)
            await broker.scanner_close(scanner)
            return cells

    @contextlib.asynccontextmanager
    async def _connect(self):
        try:
            async with asyncio.timeout(THRIFT_PATIENCE_SECONDS):
                broker = await make_aio_client(
                    idl.ClientService,
                    *split_address(self._rng.choice(self._addresses)),
                    ssl_context=self._tls,
                    proto_factory=TAsyncBinaryProtocolFactory(decode_response=False),
                    trans_factory=TAsyncFramedTransportFactory(),
                    timeout=1000 * THRIFT_PATIENCE_SECONDS,
                )
                with contextlib.closing(broker):
                    root = await broker.namespace_open("/")
                    yield broker, root
        except idl.ClientException as error:
            raise error_for(error.code, error.message.decode()) from error
        except (TTransportException, OSError, EOFError) as error:
            raise Unavailable(Code.COMM_BROKEN_CONNECTION, repr(error)) from error
        except RuntimeError as error:
            if "the handler is closed" not in str(error):  # uvloop's word for a write after a reset
                raise
            raise Unavailable(Code.COMM_BROKEN_CONNECTION, repr(error)) from error


def _struct(row, family, qualifier, value, timestamp=None, flag=idl.KeyFlag.INSERT):
    return idl.Cell(idl.Key(row, family, qualifier, timestamp, flag=flag), value)


def _plain(cells):
    return [
        (cell.key.row, cell.key.column_family, cell.key.column_qualifier or b"", cell.value, cell.key.timestamp)
        for cell in cells
    ]
