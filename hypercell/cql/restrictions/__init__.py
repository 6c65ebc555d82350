"""The WHERE clause: what Cassandra allows in it, and which partitions, rows and filters it comes to.

where = Where.of(scope, statement.where)    # checks each relation, and that they can be combined
where.unserved(), where.names_rows          # for the statement's own rules
partition_keys(where, values)               # or `token_interval`, if `where.partition` is empty
clustering_slices(where, codec, values)     # or `clustering_keys` for whole rows
filters(IndexUse(where), values)            # for a SELECT, which has rules of its own if there are indexes
"""

from hypercell.cql.restrictions.filters import filters
from hypercell.cql.restrictions.indexes import IndexUse
from hypercell.cql.restrictions.keys import clustering_keys, partition_keys, token_interval
from hypercell.cql.restrictions.relations import Relation
from hypercell.cql.restrictions.slices import clustering_slices
from hypercell.cql.restrictions.where import Where

__all__ = [
    "IndexUse",
    "Relation",
    "Where",
    "clustering_keys",
    "clustering_slices",
    "filters",
    "partition_keys",
    "token_interval",
]
