"""Terms for the columns of the sample table."""

from pathlib import Path
from typing import NamedTuple

from hypercell.cql.syntax import parse
from hypercell.cql.terms import Markers, Receiver, Scope
from tests.cql.samples import KEYSPACE, TABLE


class Case(NamedTuple):
    column: str
    term: str
    expected: str
    cassandra: str


def _read_cases():
    lines = (Path(__file__).parent / "cases" / "terms.txt").read_text().splitlines()
    rows = [line.split(" | ") for line in lines if line and not line.startswith("#")]
    return [Case(*row[:3], row[-1].removeprefix("Cassandra: ")) for row in rows]


CASES = _read_cases()


def insert(column, term, table="t", key=0):
    return f"INSERT INTO {table} (k, {column}) VALUES ({key}, {term})"


def prepare(column, term, **options):
    """Return the prepared term, and the markers."""
    parsed = parse(insert(column, term))
    markers = Markers(parsed.markers)
    scope = Scope(markers, KEYSPACE, TABLE, **options)
    return scope.prepare(parsed.statement.values[1], Receiver.of(TABLE.by_name[column])), markers


def evaluate(column, term, *values):
    return prepare(column, term)[0].bind(values)
