"""The prepared statements of a gateway."""

from __future__ import annotations

from collections import OrderedDict

from hypercell.cql.errors import InvalidRequest, Unprepared
from hypercell.cql.prepared import Prepared
from hypercell.cql.results import Columns
from hypercell.cql.schema import Schema
from hypercell.model.limits import KIB
from hypercell_cqlbroker.compression import COMPRESSIONS
from hypercell_cqlbroker.kernels.cql_encoder import Metadata
from hypercell_cqlbroker.metadata import prepared_result, result_metadata

BYTES_PER_CHARACTER = 64  # of a statement's tree and plan, at worst
STATEMENT_BYTES = 8 * KIB
KEPT_OUTCOMES = 4

Key = tuple[str | None, bytes]  # a user has statements of its own, so that an id tells it nothing of other users'


class Statement:
    """A statement, with its metadata and the reply to PREPARE in each version of the protocol."""

    def __init__(self, prepared: Prepared) -> None:
        self.prepared = prepared
        self.checked_against: Schema | None = None
        self.had_other_columns = False  # under an earlier schema
        columns = prepared.columns
        self.metadata: dict[int, Metadata] = (
            {version: result_metadata(columns, version, is_fixed=True) for version in COMPRESSIONS} if columns else {}
        )
        self.replies = {each: prepared_result(prepared, self.metadata.get(each), each) for each in COMPRESSIONS}
        encoded_bytes = 2 * sum(map(len, self.replies.values()))
        self.weight = STATEMENT_BYTES + BYTES_PER_CHARACTER * len(prepared.text) + encoded_bytes
        self._outcomes: dict[tuple[Columns, int], Metadata] = {}

    def outcome_metadata(self, columns: Columns, version: int) -> Metadata:
        """For a statement whose columns depend on its outcome, such as a conditional write, which has two sets."""
        if (metadata := self._outcomes.get((columns, version))) is None:
            metadata = result_metadata(columns, version, is_fixed=False)
            if len(self._outcomes) < KEPT_OUTCOMES:
                self._outcomes[columns, version] = metadata
        return metadata


class StatementCache:
    """When it is full, the statement that was used longest ago goes. A driver then prepares that one again."""

    def __init__(self, capacity_bytes: int) -> None:
        self.weight = 0
        self._capacity = capacity_bytes
        self._statements: OrderedDict[Key, Statement] = OrderedDict()

    def get(self, key: Key) -> Statement | None:
        if statement := self._statements.get(key):
            self._statements.move_to_end(key)
        return statement

    def require(self, key: Key) -> Statement:
        if statement := self.get(key):
            return statement
        raise Unprepared(key[1])

    def put(self, user: str | None, statement: Statement) -> None:
        if statement.weight > self._capacity:
            raise InvalidRequest(
                f"the statement would take about {statement.weight} bytes when prepared, and cql.prepared_size is"
                f" {self._capacity}; use bind markers for its values"
            )
        key = user, statement.prepared.id
        if old := self.remove(key):
            statement.had_other_columns = old.had_other_columns or old.prepared.columns != statement.prepared.columns
        self._statements[key] = statement
        self.weight += statement.weight
        while self.weight > self._capacity:
            self.remove(next(iter(self._statements)))

    def remove(self, key: Key) -> Statement | None:
        if statement := self._statements.pop(key, None):
            self.weight -= statement.weight
        return statement
