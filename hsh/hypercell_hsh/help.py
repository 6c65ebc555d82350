"""The text of the shell's `help`. HQL's own topics are in `hypercell/hql/help.py`."""

from __future__ import annotations

from hypercell.hql import help as hql
from hypercell_hsh.language import is_cql

SHELL_HELP = r"""
help [topic]   \h  ?   Show help on a statement; `help cql` and `help hql` choose the language
quit, exit [n] \q      Leave the shell
print          \p      Show the unfinished statement
clear          \c      Discard it
source FILE    .       Run the statements of a file
system CMD     \!      Run a command of the operating system
pause N;               Wait for N seconds

"""

CQL_TOPICS = {
    "use": """\
USE keyspace
USE '/namespace'

In a keyspace the shell speaks CQL, and elsewhere HQL. A statement that names keyspace.table is CQL anywhere.""",
    "create keyspace": """\
CREATE KEYSPACE [IF NOT EXISTS] name WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}

A keyspace is a top-level namespace that holds typed tables. The storage keeps the copies, whatever the factor.""",
    "alter keyspace": "ALTER KEYSPACE [IF EXISTS] name WITH replication = {...} [AND durable_writes = true]",
    "drop keyspace": "DROP KEYSPACE [IF EXISTS] name\n\nDrops its typed tables and its types too.",
    "create table": """\
CREATE TABLE [IF NOT EXISTS] name (column type [STATIC] [PRIMARY KEY], ... [, PRIMARY KEY (key)])
    [WITH option [AND option]...]
CREATE TABLE [IF NOT EXISTS] name FROM SNAPSHOT snapshot

key:     partition column, clustering column, ... | (partition column, ...), clustering column, ...
option:  CLUSTERING ORDER BY (column ASC | DESC, ...) | default_time_to_live = seconds | comment = 'text'

See also HELP TYPES.""",
    "alter table": """\
ALTER TABLE [IF EXISTS] name change

change:  ADD [IF NOT EXISTS] column type [STATIC] | DROP [IF EXISTS] column
         RENAME key column TO name | WITH option [AND option]...""",
    "drop table": "DROP TABLE [IF EXISTS] name",
    "truncate": "TRUNCATE [TABLE] name\n\nRemoves every row.",
    "types": """\
numbers:      tinyint smallint int bigint varint float double decimal counter
text, bytes:  text ascii blob                 as 'it''s', $$it's$$ and 0x00ff
time:         timestamp date time duration    as '2024-12-31 23:59+0100', '2024-12-31', '23:59:59' and 1h30m
others:       boolean uuid timeuuid inet
with parts:   list<T> set<T> map<K, V> tuple<T, ...> vector<T, n>, those of CREATE TYPE, and frozen<...>
              as [1, 2], {1, 2}, {'a': 1}, (1, 'a') and {field: 1}""",
    "create type": "CREATE TYPE [IF NOT EXISTS] name (field type, ...)",
    "alter type": "ALTER TYPE name ADD field type\nALTER TYPE name RENAME field TO name",
    "drop type": "DROP TYPE [IF EXISTS] name",
    "create index": """\
CREATE INDEX [IF NOT EXISTS] [name] ON table (target) [USING 'sai'] [WITH OPTIONS = {'option': 'value', ...}]

target:  column | KEYS(column) | VALUES(column) | ENTRIES(column) | FULL(column)
option:  case_sensitive | normalize | ascii

A new index covers the rows that are there. One with USING 'sai' also serves ranges, and takes options.""",
    "drop index": "DROP INDEX [IF EXISTS] name",
    "create materialized view": """\
CREATE MATERIALIZED VIEW [IF NOT EXISTS] name AS SELECT * | column, ... FROM table
    WHERE column IS NOT NULL [AND relation]... PRIMARY KEY (key) [WITH option [AND option]...]

The key has every column of the table's key and at most one other, and WHERE must restrict each of them.""",
    "alter materialized view": "ALTER MATERIALIZED VIEW [IF EXISTS] name WITH option [AND option]...",
    "drop materialized view": "DROP MATERIALIZED VIEW [IF EXISTS] name",
    "describe": """\
DESCRIBE KEYSPACES | TABLES | TYPES | SCHEMA | CLUSTER
DESCRIBE [KEYSPACE | TABLE | TYPE | INDEX | MATERIALIZED VIEW] name

Lists names, or prints the statements that would create the thing.""",
    "insert": """\
INSERT INTO name (column, ...) VALUES (value, ...) [IF NOT EXISTS] [using]
INSERT INTO name JSON '{"column": value, ...}' [DEFAULT UNSET] [IF NOT EXISTS] [using]

using:  USING TTL seconds | USING TIMESTAMP microseconds | both, joined by AND""",
    "update": """\
UPDATE name [using] SET assignment, ... WHERE key = value [AND ...] [IF EXISTS | IF condition [AND ...]]

assignment:  column = value | column = column + value | column = column - value
             column[key] = value | column.field = value
using:       USING TTL seconds | USING TIMESTAMP microseconds | both, joined by AND""",
    "delete": """\
DELETE [column | column[key] | column.field, ...] FROM name [USING TIMESTAMP microseconds]
    WHERE key = value [AND ...] [IF EXISTS | IF condition [AND ...]]

With no columns it deletes a row, a slice of rows or a partition.""",
    "begin batch": """\
BEGIN [UNLOGGED | COUNTER] BATCH [USING TIMESTAMP microseconds]
    INSERT, UPDATE or DELETE; ...
APPLY BATCH

A batch is atomic within a partition. Unless it is UNLOGGED or COUNTER, it is applied whole over several.""",
    "select": """\
SELECT [JSON] [DISTINCT] * | selector [AS name], ... FROM name [WHERE relation [AND relation]...]
    [GROUP BY column, ...] [ORDER BY column [DESC], ...] [PER PARTITION LIMIT n] [LIMIT n] [ALLOW FILTERING]
    [INTO FILE 'path' [FORMAT = CSV | TSV | JSON | PARQUET | ARROW] [FS = 'c']]

selector:  column | count(*) | sum, avg, min, max, writetime, ttl or another function of columns
relation:  column = | < | <= | > | >= value | column IN (value, ...) | column CONTAINS [KEY] value
           (column, ...) > (value, ...) | token(column, ...) > value""",
    "create role": """\
CREATE ROLE [IF NOT EXISTS] name [WITH option [AND option]...]

option:  PASSWORD = 'text' | LOGIN = true | SUPERUSER = true

Roles need a cluster with TLS.""",
    "alter role": "ALTER ROLE name WITH option [AND option]...\n\nThe options are those of CREATE ROLE.",
    "drop role": "DROP ROLE [IF EXISTS] name",
    "grant": """\
GRANT SELECT | SELECT, MODIFY | ALL PERMISSIONS ON KEYSPACE name TO role
GRANT role TO role

Those three sets are the rights to read, to write and to administer. No other can be given.""",
    "revoke": "REVOKE permission, ... | ALL PERMISSIONS ON KEYSPACE name FROM role\nREVOKE role FROM role",
    "list": "LIST ROLES [OF role]\nLIST USERS\nLIST ALL PERMISSIONS [ON KEYSPACE name] [OF role]",
    "explain": "EXPLAIN SELECT ...\n\nLists the ranges that the query would read, and what it would seek and filter.",
    "load data infile": """\
LOAD DATA INFILE [option]... 'path' INTO TABLE name

option:  FORMAT = CSV | TSV | JSON | PARQUET | ARROW | ENCODING = 'name' | FS = 'c'
         HEADER_FILE = 'path' | HEADER_LINE = n | IGNORE_UNKNOWN_COLUMNS | KEEP_LAST
         TIME_ZONE = 'name' | TIMESTAMP_UNIT = s | ms | us | ns | DATE_ORDER = DMY | MDY

The file's fields go to the columns of the same names, and are converted to their types.
The path may be a folder or a glob. '-' is standard input. Compressed files are recognised.""",
}
# Inside a keyspace, HQL's statements about snapshots, namespaces and the cluster serve as they are.
_IN_KEYSPACE = CQL_TOPICS | {
    name: text
    for name, text in hql.TOPICS.items()
    if not is_cql(name.encode(), in_keyspace=True)
    and name not in (*CQL_TOPICS, "dump table", "increment", "rebuild indices", "rename table")
}
ALL_TOPICS = [*hql.TOPICS, *CQL_TOPICS, "cql", "hql", "shell"]


def help_text(topic: str, in_keyspace: bool) -> str:
    """`topic` is in lower case. One that the present language lacks is looked for in the other."""
    if topic == "shell":
        return SHELL_HELP
    language, _, rest = topic.partition(" ")
    if language in ("cql", "hql"):
        in_keyspace, topic = language == "cql", rest
    own, other = (_IN_KEYSPACE, hql.TOPICS) if in_keyspace else (hql.TOPICS, _IN_KEYSPACE)
    if topic in ("", "contents"):
        names = "".join(f"  {name.upper()}\n" for name in own)
        elsewhere = "HELP HQL lists those for cell tables" if in_keyspace else "HELP CQL lists those for typed tables"
        return f"\nType HELP and one of:\n\n{names}\n{elsewhere}, and HELP SHELL the shell's own commands.\n\n"
    topic = {"batch": "begin", "apply": "begin", "desc": "describe"}.get(topic, topic) if in_keyspace else topic
    texts = (text for name, text in (*own.items(), *other.items()) if f"{name} ".startswith(f"{topic} "))
    return next((f"\n{text}\n\n" for text in texts), hql.help_text(topic))
