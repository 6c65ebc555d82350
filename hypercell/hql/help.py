"""The text of HELP."""

from __future__ import annotations

_TOPICS = {
    "use": "USE name\n\nA name with a '/' needs quotes, and is absolute if it starts with one.",
    "create namespace": "CREATE NAMESPACE name [IF NOT EXISTS]",
    "drop table": "DROP TABLE [IF EXISTS] name",
    "drop namespace": "DROP NAMESPACE [IF EXISTS] name\n\nThe namespace must be empty.",
    "create table": """\
CREATE TABLE name (definition, ...) [family option | group option | GROUP_COMMIT_INTERVAL ms]...
CREATE TABLE name LIKE other

definition:     family [family option]...
                ACCESS GROUP name (family, ...) [group option | family option]...
                [QUALIFIER] INDEX family
family option:  MAX_VERSIONS n | TTL n [MINUTES | HOURS | DAYS | WEEKS | MONTHS]
                TIME_ORDER ASC | TIME_ORDER DESC | COUNTER
group option:   IN_MEMORY | BLOCKSIZE bytes | REPLICATION n | COMPRESSOR 'spec' | BLOOMFILTER 'spec'""",
    "alter table": """\
ALTER TABLE name change...

change:  ADD (definition, ...) | MODIFY (definition, ...) | DROP (family, ...)
         DROP [QUALIFIER] INDEX (family, ...) | RENAME COLUMN FAMILY (old, new)

MODIFY replaces a family's options, so restate those that are to stay.""",
    "exists table": "EXISTS TABLE name",
    "describe table": "DESCRIBE TABLE [WITH IDS] name",
    "show create table": "SHOW CREATE TABLE name",
    "show tables": "SHOW TABLES",
    "get listing": "GET LISTING\n\nLists the tables and namespaces in the current namespace.",
    "insert": """\
INSERT INTO name VALUES (['timestamp',] 'row', 'family[:qualifier]', 'value'), ...

A timestamp is 'YYYY-MM-DD [HH:MM[:SS[.fraction]]]' in local time. A counter takes '+n', '-n' or '=n'.""",
    "delete": "DELETE * | column, ... FROM name WHERE ROW = 'row' [TIMESTAMP 'up to' | VERSION 'exactly']",
    "select": """\
SELECT * | selector, ... FROM name [WHERE condition [AND condition]...] [option]...

selector:   family | family:qualifier | family:^prefix | family:/regex/
condition:  ROW = 'r' | ROW =^ 'prefix' | 'a' <= ROW < 'b' | (ROW = 'a' OR ROW = 'b')
            CELL = 'r','column' | 'a','column' <= CELL < 'b','column'
            'from' <= TIMESTAMP < 'to' | ROW REGEXP 'regex' | VALUE REGEXP 'regex'
            column = 'value' | column =^ 'prefix' | column =~ /regex/ | EXISTS(column)
option:     LIMIT n | OFFSET n | CELL_LIMIT n | CELL_OFFSET n | CELL_LIMIT_PER_FAMILY n | MAX_VERSIONS n
            DISPLAY_TIMESTAMPS | DISPLAY_REVISIONS | KEYS_ONLY | RETURN_DELETES | NO_ESCAPE
            SCAN_AND_FILTER_ROWS | INTO FILE 'path' | FS = 'c'""",
    "load data infile": """\
LOAD DATA INFILE [option]... 'path' INTO TABLE name

option:  ROW_KEY_COLUMN = field[+field]... | TIMESTAMP_COLUMN = field | HEADER_FILE = 'path'
         ROW_UNIQUIFY_CHARS = n | DUPLICATE_KEY_COLUMNS | IGNORE_UNKNOWN_COLUMNS
         SINGLE_CELL_FORMAT | NO_ESCAPE | NO_LOG | FS = 'c'

The file has lines of '[timestamp] row column value', or a header such as '#key family:a family:b'
and then one row on each line. Tabs separate the fields. '-' is standard input, and '.gz' means gzip.""",
    "compact table": "COMPACT [TYPE = MINOR | MERGING | MAJOR] TABLE name ['row']\n\nReturns when it is done.",
    "status": "STATUS\n\nChecks that there is a master, and that every range is served.",
}


def help_text(topic: str) -> str:
    """Return help on the first topic that starts with the words of `topic`."""
    if topic in ("", "contents"):
        return "\n".join(["", "Type HELP and one of:", "", *(f"  {name.upper()}" for name in _TOPICS), "", ""])
    text = next((text for name, text in _TOPICS.items() if f"{name} ".startswith(f"{topic} ")), None)
    return f"\n{text}\n\n" if text else f"\nno help for '{topic}'\n"
