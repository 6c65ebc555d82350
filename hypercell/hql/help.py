"""The text of HELP."""

from __future__ import annotations

_CHECK = """\
check:  IF test [AND test]...
test:   column relation 'value' | counter relation n | EXISTS column | NOT EXISTS column
        where a relation is =, !=, <, <=, > or >="""

TOPICS = {
    "use": "USE name\n\nA name with a '/' needs quotes, and is absolute if it starts with one.",
    "create namespace": "CREATE NAMESPACE name [IF NOT EXISTS]",
    "drop table": "DROP TABLE [IF EXISTS] name",
    "drop namespace": "DROP NAMESPACE [IF EXISTS] name\n\nThe namespace must be empty.",
    "create table": """\
CREATE TABLE [IF NOT EXISTS] name (definition, ...)
    [family option | group option | GROUP_COMMIT_INTERVAL ms
     | KEEP CHANGES n DAYS | READ REPLICAS n]... [split]
CREATE TABLE [IF NOT EXISTS] name LIKE other [split]
CREATE TABLE [IF NOT EXISTS] name WITH 'schema.xml' [split]
CREATE TABLE [IF NOT EXISTS] name FROM SNAPSHOT snapshot

definition:     family [family option]...
                ACCESS GROUP name (family, ...) [group option | family option]...
                [QUALIFIER] INDEX family
family option:  MAX_VERSIONS n | TTL n [MINUTES | HOURS | DAYS | WEEKS | MONTHS]
                TIME_ORDER ASC | TIME_ORDER DESC | COUNTER
group option:   IN_MEMORY | BLOCKSIZE bytes | REPLICATION n | COMPRESSOR 'spec' | BLOOMFILTER 'spec'
split:          SPLIT AT ('last row of a range', ...)""",
    "alter table": """\
ALTER TABLE name change...
ALTER TABLE name WITH 'schema.xml'

change:  ADD (definition, ...) | MODIFY (definition, ...) | DROP (family, ...)
         DROP [QUALIFIER] INDEX (family, ...) | RENAME COLUMN FAMILY (old, new)
         KEEP CHANGES n SECONDS | MINUTES | HOURS | DAYS | WEEKS | MONTHS
         READ REPLICAS n

KEEP CHANGES turns the table's change feed on, and KEEP CHANGES 0 turns it off.
READ REPLICAS has n other servers follow each range, for Python's reads with stale=seconds.
MODIFY gives a family all its options anew, so restate those that are to stay.
WITH takes what DESCRIBE TABLE prints, and drops the families that it marks as Deleted.""",
    "rename table": "RENAME TABLE name TO new_name\n\nThe table keeps its id, its cells and its indexes.",
    "truncate": """\
TRUNCATE [TABLE] name

Removes every row at once. The schema and the table's snapshots stay.
It first takes a snapshot that expires, by default after a day: see SHOW SNAPSHOTS.""",
    "exists table": "EXISTS TABLE name",
    "describe table": """\
DESCRIBE TABLE [WITH IDS] name
DESCRIBE name

The schema as XML. On a terminal, the short form lists the families and their options.""",
    "desc": "DESC name\n\nThe same as DESCRIBE name.",
    "show create table": "SHOW CREATE TABLE name",
    "show tables": "SHOW TABLES",
    "show namespaces": "SHOW NAMESPACES\n\nLists those in the current namespace.",
    "get listing": "GET LISTING\n\nLists the tables and namespaces in the current namespace.",
    "insert": f"""\
INSERT INTO name VALUES (['timestamp',] 'row', 'family[:qualifier]', 'value'), ... [check]

{_CHECK}

With a check, all cells go to one row, without timestamps, and only if it holds. That prints true or false.
A timestamp is 'YYYY-MM-DD [HH:MM[:SS[.fraction]]]', in local time unless 'Z' or '+HH:MM' follows.
A quote in a string is doubled, and X'00ff' is any bytes in hex. A counter takes '+n', '-n' or '=n'.""",
    "delete": f"""\
DELETE * | column, ... FROM name WHERE ROW = 'row' [TIMESTAMP 'up to' | VERSION 'exactly'] [check]
DELETE * FROM name WHERE rows [AND rows]...

rows:   ROW =^ 'prefix' | ROW < 'b' | 'a' <= ROW < 'b' | (rows OR rows)
{_CHECK}

A bare family is the whole family, and 'family:' its column with no qualifier.
Deleting an interval takes the same time however many rows it has.""",
    "increment": "INCREMENT column [BY n] IN name WHERE ROW = 'row'\n\nAdds n, or 1, to a counter. Prints the total.",
    "select": """\
SELECT * | selector, ... FROM name [WHERE condition [AND condition]...] [option]...
SELECT COUNT(* | selector, ...) FROM name ...    the number of rows that this would return

selector:   family | family:qualifier | family:^prefix | family:/regex/
condition:  ROW = 'r' | ROW =^ 'prefix' | 'a' <= ROW < 'b' | (ROW = 'a' OR ROW = 'b')
            CELL = 'r','column' | 'a','column' <= CELL < 'b','column'
            'from' <= TIMESTAMP < 'to' | ROW REGEXP 'regex' | VALUE REGEXP 'regex'
            column = 'value' | column =^ 'prefix' | column =~ /regex/ | EXISTS(column)
            (column = 'value' OR column = 'other')
option:     LIMIT n | OFFSET n | CELL_LIMIT n | CELL_OFFSET n | CELL_LIMIT_PER_FAMILY n | MAX_VERSIONS n
            DISPLAY_TIMESTAMPS | DISPLAY_REVISIONS | KEYS_ONLY | RETURN_DELETES | NO_ESCAPE
            REVERSE | SCAN_AND_FILTER_ROWS | INTO FILE 'path' | FS = 'c' | FORMAT = TSV | CSV | PARQUET | ARROW""",
    "load data infile": """\
LOAD DATA INFILE [option]... 'path' INTO TABLE name
LOAD DATA INFILE [option]... 'path' INTO FILE 'path'

option:  ROW_KEY_COLUMN = field[+field]... | FAMILY = name | TIMESTAMP_COLUMN = field
         TIMESTAMP_UNIT = s | ms | us | ns | DATE_ORDER = DMY | MDY
         ROW_UNIQUIFY_CHARS = n | DUPLICATE_KEY_COLUMNS | IGNORE_UNKNOWN_COLUMNS | NO_LOG
         FORMAT = TSV | CSV | JSON | PARQUET | ARROW | ENCODING = 'name' | FS = 'c'
         HEADER_FILE = 'path' | HEADER_LINE = n | SINGLE_CELL_FORMAT | NO_ESCAPE | STRIP_CR

A file has a header such as 'id,name,price' and a row on each line, or lines of '[timestamp] row column value'.
The row key is a data frame's index or, as a rule, the first field; the summary names it.
A name with no 'family:' is a qualifier of FAMILY, or of the table's only family.
The path may be a folder or a glob. '-' is standard input. Compressed files are recognised.""",
    "dump table": """\
DUMP TABLE name [COLUMNS selector, ...] [WHERE condition [AND condition]...] [option]...

condition:  ROW REGEXP 'regex' | VALUE REGEXP 'regex' | 'from' <= TIMESTAMP < 'to'
option:     MAX_VERSIONS n | BUCKETS n | NO_TIMESTAMPS
            INTO FILE 'path' | FS = 'c' | FORMAT = TSV | CSV | PARQUET | ARROW

Writes lines of 'timestamp row column value', which LOAD DATA brings back exactly.""",
    "create snapshot": """\
CREATE SNAPSHOT name FROM TABLE table

Keeps the table's schema and cells as they are now, and copies nothing. It outlives the table.
CREATE TABLE new FROM SNAPSHOT name makes a table of it. See also HELP RESTORE.""",
    "restore table": """\
RESTORE TABLE name FROM SNAPSHOT snapshot

Replaces the table's schema and all its cells with the snapshot's, or makes the table if it is gone.""",
    "drop snapshot": "DROP SNAPSHOT [IF EXISTS] name\n\nThe tables that were made from it stay.",
    "show snapshots": "SHOW SNAPSHOTS\n\nLists those in the current namespace, with each one's table and time.",
    "explain": "EXPLAIN SELECT ...\n\nLists the ranges, access groups and indexes that the query would use.",
    "rebuild indices": """\
REBUILD [VALUE | QUALIFIER] INDICES name

Indexes always cover all of a table's cells, so this is a major compaction.""",
    "compact table": """\
COMPACT [TYPE = MINOR | MERGING | MAJOR | GC] TABLE name ['row']

Returns when it is done. With a row, it takes only that row's range. See also HELP COMPACT RANGES.""",
    "compact ranges": """\
COMPACT [TYPE = MINOR | MERGING | MAJOR | GC] RANGES kind [| kind]...

kind:  ALL | USER | SYSTEM (the tables below /sys) | METADATA | ROOT

Returns when it is done. METADATA and ROOT have nothing to compact.""",
    "balance": """\
BALANCE [ALGORITHM = load | table_ranges]
BALANCE ALGORITHM = 'offload server,...'
BALANCE ('table id'['start row'..'end row'], 'from server', 'to server'), ... [DURATION = seconds]

Returns once the ranges have moved. An offloaded server gets no range until it restarts.
A table's first range has no start row, and its last ends at ??. /sys/METADATA lists ids, ranges and servers.""",
    "set": """\
SET READONLY = TRUE | FALSE

While it is true, every write to a table fails. It lasts through restarts.""",
    "status": "STATUS\n\nChecks that there is a master, and that every range is served.",
    "show table stats": """\
SHOW TABLE STATS [name]

Sizes, cells and request counts of one table, or of all in and below the current namespace.""",
    "show server stats": "SHOW SERVER STATS\n\nMemory, hit rates, log, backlog and requests of each range server.",
    "show settings": """\
SHOW [CHANGED] SETTINGS [LIKE 'pattern']

The values that the running processes use. CHANGED leaves out the defaults. In the pattern, % is any text.""",
    "stop": "STOP server\n\nThat range server, such as rs2, hands its ranges over and exits. It is not restarted.",
    "close": "CLOSE\n\nDoes nothing. It is accepted for old scripts.",
    "shutdown": "SHUTDOWN\n\nIs refused. `hypercell down` stops a cluster, and STOP one range server.",
    "help": "HELP [topic]\n\nWithout a topic, lists them.",
}


def help_text(topic: str) -> str:
    """Return help on the first topic that starts with the words of `topic`."""
    if topic in ("", "contents"):
        return "\n".join(["", "Type HELP and one of:", "", *(f"  {name.upper()}" for name in TOPICS), "", ""])
    text = next((text for name, text in TOPICS.items() if f"{name} ".startswith(f"{topic} ")), None)
    return f"\n{text}\n\n" if text else f"\nno help for '{topic}'\n"
