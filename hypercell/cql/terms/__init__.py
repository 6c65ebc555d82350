"""Checks a term against what receives it, and prepares it to be bound to values later.

    markers = Markers(parsed.markers)                       # one for a statement, or for a whole batch
    scope = Scope(markers, keyspace, table)
    term = scope.prepare(expression, Receiver.of(column))
    markers.specs(), markers.partition_key_indexes(table)   # for the PREPARED result, once every term is prepared
    term.bind(values)                                       # bytes, None or UNSET

Bytes that `bind` returns are a valid value of the receiver's type, with its sets and maps sorted. A term with no marker
and no call is a `Fixed`, and a bare marker a `Bound`, so a fast path can tell them from the rest.
`scope.prepare_in` prepares the right side of IN. All errors are `InvalidRequest`, or `FunctionFailure` from `bind`.

Selectors can use the same rules: override `Scope.operand` to give columns a `Known(type, term)`.
"""

from hypercell.cql.terms.markers import Markers, MarkerSpec, Receiver
from hypercell.cql.terms.operands import Known, Operand
from hypercell.cql.terms.prepared import Bound, Fixed, InValues, Term
from hypercell.cql.terms.scope import Scope

__all__ = ["Bound", "Fixed", "InValues", "Known", "MarkerSpec", "Markers", "Operand", "Receiver", "Scope", "Term"]
