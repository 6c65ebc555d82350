"""What a SELECT gives: the names and types of its columns, and how their values are made.

    selection = Selection(scope, statement, from_engine)    # `selection.columns` is the result's metadata
    projection = selection.bind(values)
    projection.leaves                                       # what to ask the source of rows for
    projection.convert                                      # None if the source's rows are the result as they are

The range servers give columns, their parts, write times, TTLs, tokens, and aggregates of all these. Python computes
only the rest: scalar functions, literals, JSON, and in `grouping.py` the groups that a range server cannot make.
"""

from hypercell.cql.selection.grouping import Grouping, GroupingSource, Source, engine_function
from hypercell.cql.selection.projection import Projection, selector_of
from hypercell.cql.selection.selection import Selection

__all__ = ["Grouping", "GroupingSource", "Projection", "Selection", "Source", "engine_function", "selector_of"]
