"""The grammar of Cassandra 5.0's CQL.

    parsed = parse("SELECT v FROM k.t WHERE id = ?")
    parsed.statement    # an `ast.Select`
    parsed.markers      # (None,): the name of each bind marker, in order

`parse` raises `CqlSyntaxError`, with the line and column. It knows no schema, and takes linear time.
`quote_name` and `quote_string` write names and strings so that they parse back.

The parser is a recursive descent with a few tokens of lookahead, and one module for each part of the grammar.
"""

from hypercell.cql.syntax import ast
from hypercell.cql.syntax.keywords import quote_name, quote_string
from hypercell.cql.syntax.parser import Parsed, parse

__all__ = ["Parsed", "ast", "parse", "quote_name", "quote_string"]
