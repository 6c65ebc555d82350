"""What each request means, on one connection."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from hypercell.cql.errors import ProtocolError, shown
from hypercell.cql.native.system_rows import CQL_VERSION
from hypercell.cql.options import STALE_LEVELS, STALENESS_AT_ONE, Consistency, Options
from hypercell.cql.plans.batches import BatchKind
from hypercell.cql.prepared import Prepared
from hypercell.cql.results import SetKeyspace
from hypercell.cql.session import Running
from hypercell.cql.values import Value
from hypercell.rpc.credentials import ANONYMOUS
from hypercell.runtime.budget import Claim
from hypercell_cqlbroker import messages
from hypercell_cqlbroker.compression import COMPRESSIONS, Compression
from hypercell_cqlbroker.kernels.cql_request import Request
from hypercell_cqlbroker.notation import Opcode
from hypercell_cqlbroker.old_metadata import KnownColumns
from hypercell_cqlbroker.principal import Principal
from hypercell_cqlbroker.replies import Message, Reply, result_reply
from hypercell_cqlbroker.statements import Statement

BATCH_KINDS: tuple[BatchKind, ...] = ("logged", "unlogged", "counter")
CONSISTENCIES = tuple(Consistency)
NOT_LOGGED_IN = "this connection showed no certificate, so it must first log in with a name and a password"
KEPT_OPTIONS, KEPT_TEXT = 16, 200

Hold = Callable[[int], Awaitable[None]]  # waits for room for a reply, or for mutations, of so many bytes
LogIn = Callable[[bytes], Awaitable[Principal]]  # given the client's token


class Job(NamedTuple):
    """A request that has been understood."""

    run: Callable[[Hold], Awaitable[Reply]]
    is_read: bool  # it may be run again, or given up


class Conversation:
    def __init__(self, principal: Principal, log_in: LogIn) -> None:
        self.principal = principal
        self._check_login = log_in
        self.version = 0  # until STARTUP
        self.compression = ""
        self.keyspace: str | None = None  # from USE
        self.events: set[str] = set()
        self.options: dict[str, str] = {}  # of STARTUP, cut short, for `system_views.clients`
        self.known_columns = KnownColumns(principal.backend)

    @property
    def awaits_login(self) -> bool:
        return self.principal.user == ANONYMOUS

    @property
    def compressor(self) -> Compression | None:
        return COMPRESSIONS[self.version].get(self.compression)

    def answer_at_once(self, request: Request) -> Message:
        """Answer OPTIONS, STARTUP or REGISTER."""
        if request.opcode == Opcode.OPTIONS:
            return Message(Opcode.SUPPORTED, messages.supported(request.version))
        if request.opcode == Opcode.STARTUP:
            self._start(request)
            if self.awaits_login:
                return Message(Opcode.AUTHENTICATE, messages.AUTHENTICATE)
        elif self.awaits_login:
            raise ProtocolError(NOT_LOGGED_IN)
        elif unknown := set(request.events).difference(messages.EVENT_TYPES):
            raise ProtocolError(f"there is no event {shown(min(unknown))}")
        else:
            self.events.update(request.events)
        return Message(Opcode.READY)

    def start_batch(self, request: Request, statement: Statement) -> Running | None:
        """Start a plain BATCH with no task, if its statement allows that."""
        kind, values = BATCH_KINDS[request.batch_type], request.wire_batch()
        return self.principal.session.start_batch(
            kind, statement.prepared, values, request.timestamp, request.consistency
        )

    async def job_of(self, request: Request, trees: Claim) -> Job:
        """For every request that is not answered at once. `trees` is to be held until the job is done."""
        if request.opcode == Opcode.AUTH_RESPONSE:
            return Job(partial(self._log_in, request), is_read=False)
        if self.awaits_login:
            raise ProtocolError(NOT_LOGGED_IN)
        principal, keyspace = self.principal, request.keyspace or self.keyspace
        principal.backend.require_login()
        if request.opcode == Opcode.PREPARE:
            return Job(partial(self._prepare, request, keyspace), is_read=True)
        if request.opcode == Opcode.BATCH:
            return Job(partial(self._batch, request, await self._parts(request, keyspace, trees)), is_read=False)
        statement = None
        if request.opcode == Opcode.QUERY:
            [prepared] = await principal.plan([request.text], keyspace, trees)
        else:
            statement = await principal.statement(request.id)
            prepared = statement.prepared
            if request.skips_metadata and request.version < 5:
                request.skips_metadata = self.known_columns.may_skip(statement)
        return Job(partial(self._execute, request, prepared, statement), prepared.is_read)

    def _start(self, request: Request) -> None:
        if self.version:
            raise ProtocolError("the connection has had its STARTUP already")
        if (cql_version := request.options.get("CQL_VERSION")) is None:
            raise ProtocolError("STARTUP needs the option CQL_VERSION")
        found = re.fullmatch(r"([0-9]{1,9})\.[0-9]+(\.[0-9]+)?([-~+.].*)?", cql_version)
        if not found or int(found[1]) < 3:
            raise ProtocolError(f"the CQL version {shown(cql_version)} is not supported; ours is {CQL_VERSION}")
        compression, known = request.options.get("COMPRESSION", "").lower(), COMPRESSIONS[request.version]
        if compression and compression not in known:
            offered = " and ".join(known)
            raise ProtocolError(f"version {request.version} has no compression {shown(compression)}, only {offered}")
        self.version, self.compression = request.version, compression
        self.options = {name[:KEPT_TEXT]: text[:KEPT_TEXT] for name, text in [*request.options.items()][:KEPT_OPTIONS]}

    async def _log_in(self, request: Request, hold: Hold) -> Reply:
        principal = await self._check_login(request.token()) if self.awaits_login else None
        if principal is None or not self.awaits_login:  # of two logins at once, the first counts
            raise ProtocolError("this server did not ask for authentication")
        self.principal, self.known_columns = principal, KnownColumns(principal.backend)
        return Message(Opcode.AUTH_SUCCESS, messages.AUTH_SUCCESS)

    async def _prepare(self, request: Request, keyspace: str | None, hold: Hold) -> Reply:
        statement = await self.principal.prepare(request.text, keyspace)
        if request.version < 5:
            self.known_columns.note_prepared(statement)
        return Message(Opcode.RESULT, statement.replies[request.version])

    async def _execute(self, request: Request, prepared: Prepared, statement: Statement | None, hold: Hold) -> Reply:
        values = prepared.in_order(request.values_by_name()) if request.has_names else request.values()
        result = await self.principal.session.execute(prepared, _options(request, values, hold))
        if isinstance(result, SetKeyspace):
            self.keyspace = result.keyspace
        return result_reply(result, request, statement)

    async def _parts(self, request: Request, keyspace: str | None, trees: Claim) -> list[tuple[Prepared, list[Value]]]:
        parts = request.statements()
        distinct = dict.fromkeys(name for name, _ in parts)
        texts = [name for name in distinct if isinstance(name, str)]
        prepared: dict[str | bytes, Prepared] = {
            id: (await self.principal.statement(id)).prepared for id in distinct if isinstance(id, bytes)
        }
        prepared.update(zip(texts, await self.principal.plan(texts, keyspace, trees), strict=True))
        return [(prepared[name], values) for name, values in parts]

    async def _batch(self, request: Request, parts: list[tuple[Prepared, list[Value]]], hold: Hold) -> Reply:
        result = await self.principal.session.batch(BATCH_KINDS[request.batch_type], parts, _options(request, [], hold))
        return result_reply(result, request, None)


def _options(request: Request, values: list[Value], hold: Hold) -> Options:
    return Options(
        values=values,
        page_size=request.page_size,
        paging_state=request.paging_state,
        timestamp=request.timestamp,
        now=request.now,
        consistency=CONSISTENCIES[request.consistency],
        serial_consistency=CONSISTENCIES[request.serial_consistency],
        hold=hold,
        request_bytes=request.claim.size if request.claim else request.weight,
        staleness=STALENESS_AT_ONE if request.consistency in STALE_LEVELS else None,
    )
