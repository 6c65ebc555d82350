"""CQL, Cassandra's query language, as far as it does not depend on storage or on the protocol.

Apache Cassandra 5.0 is the specification. Nothing here does I/O. Each package's docstring shows how to use it, and
each imports only those above it in this list.

    errors      one class for each error of the native protocol
    syntax      text to a typed tree
    types       the rules for types: names, checks, and which can stand in for which
    values      serialized values as Python objects, text, literals and JSON
    functions   built-in functions, casts, operators and aggregates
    terms       checks a term against its receiver, and binds it to values
    schema      CREATE, ALTER, DROP and DESCRIBE, and the system tables that show the schema
"""
