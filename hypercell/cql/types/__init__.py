"""CQL's rules for types. The types themselves are in `hypercell.model.data_types`.

resolve_type(ast.TypeName, keyspace)   the type that a statement names, checked
format_type(type)                      its name in CQL, as DESCRIBE and system_schema give it
class_name(type)                       its Java class, by which the protocol names vectors, and durations before v5
fit_of(source, receiver)               whether a value of one type may be given for another: a `Fit`
"""

from hypercell.cql.types.compatibility import Fit, fit_of
from hypercell.cql.types.names import class_name, format_type
from hypercell.cql.types.resolve import resolve_type

__all__ = ["Fit", "class_name", "fit_of", "format_type", "resolve_type"]
