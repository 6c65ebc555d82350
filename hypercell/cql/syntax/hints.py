"""Advice for a syntax error that comes from the habits of HQL, SQL or cqlsh."""

from __future__ import annotations

import re

HEAD_CHARACTERS = 1024  # what follows them is not looked at

_IN_HQL = "hsh or Python's db.execute"
_IS_HQL = "this is HQL, for cell tables: in hsh, USE '/' first; in Python, use db.execute"
_REPLICATION = "WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}"
_BY_STATEMENT = {
    r"(SHOW|LIST)\s+(KEYSPACES|DATABASES|NAMESPACES)\b": "write DESCRIBE KEYSPACES",
    r"(SHOW|LIST)\s+TABLES\b|GET\s+LISTING\b": "write DESCRIBE TABLES",
    r"SHOW\s+CREATE\b": "write DESCRIBE TABLE name",
    r"(CREATE|DROP)\s+(DATABASE|NAMESPACE|SCHEMA)\b": "CQL calls it a KEYSPACE",
    r"CREATE\s+KEYSPACE\s+(IF\s+NOT\s+EXISTS\s+)?[\w\"]+[\s;]*$": f"add {_REPLICATION}",
    r"(CREATE|DROP)\s+VIEW\b": "CQL has only a MATERIALIZED VIEW",
    r"(CREATE|DROP)\s+SNAPSHOT\b|CREATE\s+TABLE\b[^(]*\bFROM\s+SNAPSHOT\b": f"snapshots are for {_IN_HQL}",
    r"(LOAD|RESTORE|COMPACT|STATUS|BALANCE|SHOW)\b": f"this is not CQL; run it with {_IN_HQL}",
    r"EXPLAIN\s+SELECT\b": "EXPLAIN is only in hsh and Python's db.cql",
    r"EXPLAIN\b": "only a SELECT can be explained",
    r"SELECT\b[^']*\bINTO\s+FILE\b": "INTO FILE is only in hsh and Python's db.cql",
    r"COPY\b": "in hsh, write LOAD DATA INFILE 'path' INTO TABLE name, or SELECT * FROM name INTO FILE 'path'",
    r"(CONSISTENCY|PAGING|TRACING|EXPAND|CAPTURE)\b": "this is a command of cqlsh, not CQL",
    r"INSERT\s+INTO\s+[\w.\"]+\s+VALUES\b": "name the columns: INSERT INTO name (column, ...) VALUES (value, ...)",
    r"CREATE\s+TABLE\b[^']*\b(MAX_VERSIONS|ACCESS\s+GROUP)\b|SELECT\s+\w+:|[^']*\bROW\s*=\^": _IS_HQL,
    r"(CREATE|ALTER)\s+TABLE\b[^']*\bKEEP\s+CHANGES\b": "for a typed table's change feed, write WITH cdc = true",
    r"SELECT\b[^']*\bCOUNT\s*\(\s*DISTINCT\s+\w": "CQL cannot count distinct values",
    r"DELETE\s+FROM\s+[\w.\"]+[\s;]*$": "to delete every row, write TRUNCATE name",
    r"DELETE\s+\*": "to delete whole rows, write DELETE FROM name WHERE ...",
    r"CREATE\s+TABLE\s[^(]*\(\s*\w+\s*[,)]": "each column needs a type, as in (id int PRIMARY KEY, name text)",
    r"(CREATE|ALTER)\s+(TABLE|TYPE)\b.*\b(VAR)?CHAR\s*\(": "text has no length, so write text",
    r"[^']*=\s*%[s(]": "a bind marker is ? or :name",
}
_BY_REASON = {
    r"expected the end of the statement, but found 'OR'": "CQL has no OR; for one column, write column IN (a, b)",
    r"expected an operator, but found 'BETWEEN'": "write column >= a AND column <= b",
    r"expected NOT, but found 'NULL'": "CQL cannot search for nulls",
    r"expected the end of the statement, but found '(JOIN|INNER|LEFT)'": "CQL has no joins",
    r"expected the end of the statement, but found 'OFFSET'": "CQL has no OFFSET; go on after the last row's key",
}


def advice_for(text: str, reason: str) -> str:
    """Return a suffix for the error; "" if there is none."""
    for advice_by_pattern, subject in ((_BY_STATEMENT, text[:HEAD_CHARACTERS].lstrip()), (_BY_REASON, reason)):
        for pattern, advice in advice_by_pattern.items():
            if re.match(pattern, subject, re.I | re.S):
                return f"; {advice}"
    return ""
