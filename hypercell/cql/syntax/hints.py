"""Advice for a syntax error that comes from the habits of HQL, SQL or cqlsh."""

from __future__ import annotations

import re

HEAD_CHARACTERS = 1024  # what follows them is not looked at

_IN_HQL = "hsh or Python's db.execute"
_ADVICE = {
    r"(SHOW|LIST)\s+(KEYSPACES|DATABASES|NAMESPACES)\b": "write DESCRIBE KEYSPACES",
    r"(SHOW|LIST)\s+TABLES\b|GET\s+LISTING\b": "write DESCRIBE TABLES",
    r"SHOW\s+CREATE\b": "write DESCRIBE TABLE name",
    r"(CREATE|DROP)\s+(DATABASE|NAMESPACE|SCHEMA)\b": "CQL calls it a KEYSPACE",
    r"(CREATE|DROP)\s+SNAPSHOT\b|CREATE\s+TABLE\b[^(]*\bFROM\s+SNAPSHOT\b": f"snapshots are for {_IN_HQL}",
    r"(LOAD|RESTORE|COMPACT|STATUS|BALANCE|SHOW)\b": f"this is not CQL; run it with {_IN_HQL}",
    r"EXPLAIN\s+SELECT\b": "EXPLAIN is only in hsh and Python's db.cql",
    r"EXPLAIN\b": "only a SELECT can be explained",
    r"SELECT\b[^']*\bINTO\s+FILE\b": "INTO FILE is only in hsh and Python's db.cql",
    r"COPY\b": "in hsh, write LOAD DATA INFILE 'path' INTO TABLE name, or SELECT * FROM name INTO FILE 'path'",
    r"(CONSISTENCY|PAGING|TRACING|EXPAND|CAPTURE)\b": "this is a command of cqlsh, not CQL",
    r"INSERT\s+INTO\s+[\w.\"]+\s+VALUES\b": "name the columns: INSERT INTO name (column, ...) VALUES (value, ...)",
    r"DELETE\s+\*": "to delete whole rows, write DELETE FROM name WHERE ...",
    r"CREATE\s+TABLE\s[^(]*\(\s*\w+\s*[,)]": "each column needs a type, as in (id int PRIMARY KEY, name text)",
    r"(CREATE|ALTER)\s+(TABLE|TYPE)\b.*\b(VAR)?CHAR\s*\(": "text has no length, so write text",
    r"[^']*=\s*%[s(]": "a bind marker is ? or :name",
}


def advice_for(text: str) -> str:
    """Return a suffix for the error; "" if there is none."""
    head = text[:HEAD_CHARACTERS].lstrip()
    return next((f"; {advice}" for start, advice in _ADVICE.items() if re.match(start, head, re.I | re.S)), "")
