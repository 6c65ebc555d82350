"""Values, and their forms as Python objects, text, CQL literals and JSON.

A value is the bytes that the native protocol gives it. `None` is null, `UNSET` is a marker that was left unset, and
`b""` is the empty value, which most types allow and which is neither of those.

    validate(type, value)                       check a client's bytes, and sort their sets and maps
    split(type, value), join(type, parts)       the elements or fields of a value; a map's keys and values alternate
    from_python(type, object), to_python        `objects.py` lists the objects
    from_text(type, text), to_text              as in a constant, and as CAST to text gives it
    to_literal(type, value)                     CQL that parses back to the same value
    from_json(type, text), to_json              as the functions of those names
    row_from_json(table, text), row_to_json     for INSERT JSON and SELECT JSON

What is not a value of the type raises `InvalidRequest`. The functions that take a value expect a valid one.
Order and keys are in the kernels `value_order`, `value_key`, `clustering_key` and `partition_key`.
"""

from hypercell.cql.values.durations import Duration
from hypercell.cql.values.json_input import from_json, row_from_json
from hypercell.cql.values.json_output import row_to_json, to_json
from hypercell.cql.values.literals import to_literal
from hypercell.cql.values.objects import from_python, to_python
from hypercell.cql.values.serialized import UNSET, Unset, Value, join, split, validate
from hypercell.cql.values.text import from_text, to_text

__all__ = [
    "UNSET",
    "Duration",
    "Unset",
    "Value",
    "from_json",
    "from_python",
    "from_text",
    "join",
    "row_from_json",
    "row_to_json",
    "split",
    "to_json",
    "to_literal",
    "to_python",
    "to_text",
    "validate",
]
