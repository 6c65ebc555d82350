"""CQL, Cassandra's query language: from a statement's text to calls of the native client, and back to a result.

Apache Cassandra 5.0 is the specification. Start with `session.py`, which runs statements on a `Backend`. Each package's
docstring shows how to use it, and each imports only those above it in this list. Only the last two do I/O.

    errors      one class for each error of the native protocol
    syntax      text to a typed tree
    types       the rules for types: names, checks, and which can stand in for which
    values      serialized values as Python objects, text, literals and JSON
    functions   built-in functions, casts, operators and aggregates
    terms       checks a term against its receiver, and binds it to values
    schema      CREATE, ALTER, DROP and DESCRIBE, and the system tables that show the schema
    restrictions, selection
                the WHERE clause, and the selectors and groups of a SELECT
    plans       a checked statement, which can be run many times
    native      the `Backend` over the native client, and `Runner`, which runs statements with no gateway
"""
