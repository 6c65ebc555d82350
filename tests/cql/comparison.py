"""Runs the same statements on Hypercell and on Cassandra, and fails at the first answer that differs."""

import time
from functools import partial
from itertools import chain

from hypercell.cql import errors
from tests.cql.client import Answer
from tests.cql.generated import STATIC


class Comparison:
    """Both are a `Client`. Only ours is paged, since Cassandra fails some paged reads that it answers whole."""

    def __init__(self, ours, theirs):
        self.ours, self.theirs = ours, theirs
        self._start = int(time.time()) + 3600  # so that no compaction, which goes by the real clock, expires anything
        self.answered = self.refused = self.rows = 0

    def run(self, statement):
        self.ours.run(statement)
        self.theirs.run(statement)

    def check(self, call, page_size=None):
        theirs = self._answer(self.theirs, call, None)
        if theirs.error in (errors.ServerError, errors.ReadFailure):  # it has no opinion, and has applied nothing
            return
        if " IN " in call.text and " ORDER BY " in call.text and self._answer(self.theirs, call, 1).error:
            page_size = None
        ours = self._answer(self.ours, call, page_size)
        is_same = ours._replace(cause="") == theirs._replace(cause="")
        if _is_refusal(theirs) and ours.error is errors.InvalidRequest:
            is_same = True  # Cassandra finds some mistakes only once the conditions hold
        elif _is_refusal(theirs) and _is_refusal(ours) and not call.tests_rows:
            is_same = _static_values(ours) == _static_values(theirs)  # they come with a row of each server's choice
        assert is_same, f"{call}, in pages of {page_size}:\n  we give   {_shown(ours)}\n  Cassandra {_shown(theirs)}"
        self.refused += bool(ours.error)
        self.answered += not ours.error
        self.rows += len(ours.rows)

    def _answer(self, server, call, page_size):
        """Return one with the markers, and the rows of all pages."""
        options = {"page_size": page_size, "now": None if call.second is None else self._start + call.second}
        if call.values:
            prepared, pages = server.prepared_pages(call.text, lambda _: call.values, **options)
        else:
            prepared, pages = Answer(), server.pages(partial(server.query, call.text), **options)
        *full, last = pages
        if last.error:
            return Answer(last.error, last.cause)
        assert all(len(page.rows) == page_size for page in full), call
        assert len(last.rows) <= (page_size or len(last.rows)), call
        rows = tuple(chain.from_iterable(page.rows for page in pages))
        return Answer(columns=last.columns, rows=rows, markers=prepared.markers, key_indexes=prepared.key_indexes)


def _is_refusal(answer):
    return bool(answer.rows) and answer.columns[0].name == "[applied]" and answer.rows[0][0] == b"\0"


def _static_values(answer):
    pairs = zip(answer.columns, answer.rows[0], strict=True)
    return {column.name: value for column, value in pairs if column.name in STATIC and value is not None}


def _shown(answer):
    if answer.error:
        return f"{answer.error.__name__}: {answer.cause}"
    markers, columns = ([f"{name} {type.kind}" for name, type in specs] for specs in (answer.markers, answer.columns))
    rows = ("|".join("null" if value is None else value.hex() for value in row) for row in answer.rows)
    return f"markers {markers}, routed by {answer.key_indexes}, columns {columns}" + "".join(f"\n    {r}" for r in rows)
