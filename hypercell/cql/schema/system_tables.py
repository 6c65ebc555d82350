"""The definitions of the system tables, with the columns and ids that drivers know from Cassandra 5.0."""

from __future__ import annotations

import hashlib
import re
from functools import cache
from uuid import UUID

from hypercell.cql.schema.keyspaces import PACKAGE
from hypercell.cql.schema.tables import create_table
from hypercell.cql.syntax import ast, parse, quote_name
from hypercell.model.typed_schema import Keyspace, TypedTable

SYSTEM = "system"
DISTRIBUTED = "system_distributed"
SCHEMA = "system_schema"
AUTH = "system_auth"
TRACES = "system_traces"
VIEWS = "system_views"
VIRTUAL_SCHEMA = "system_virtual_schema"
VIRTUAL = (VIEWS, VIRTUAL_SCHEMA)  # which system_virtual_schema describes, and system_schema does not

_RESERVED = {SYSTEM, SCHEMA, VIRTUAL_SCHEMA, AUTH, DISTRIBUTED, TRACES, VIEWS}
_TEXTS, _TEXT_MAP = "frozen<list<text>>", "frozen<map<text, text>>"
_COLUMNS = "clustering_order text, column_name_bytes blob, kind text, position int, type text"
_OPTIONS = f"""
    additional_write_policy text, allow_auto_snapshot boolean, bloom_filter_fp_chance double, caching {_TEXT_MAP},
    cdc boolean, comment text, compaction {_TEXT_MAP}, compression {_TEXT_MAP}, crc_check_chance double,
    dclocal_read_repair_chance double, default_time_to_live int, extensions frozen<map<text, blob>>,
    gc_grace_seconds int, id uuid, incremental_backups boolean, max_index_interval int, memtable text,
    memtable_flush_period_in_ms int, min_index_interval int, read_repair text, read_repair_chance double,
    speculative_retry text
"""
_NODE = "data_center text, host_id uuid, rack text, release_version text, schema_version uuid, tokens set<text>"
_ESTIMATE = "mean_partition_size bigint, partitions_count bigint"
_KEYSPACE = "keyspace_name text"
_TABLE = f"{_KEYSPACE}, table_name text"
_COLUMN = f"{_TABLE}, column_name text"

# The primary key, which starts with the partition key as in CQL, and then the other columns.
_DEFINITIONS = {
    SYSTEM: {
        "local": (
            "key text",
            f"""{_NODE}, bootstrapped text, broadcast_address inet, broadcast_port int, cluster_name text,
            cql_version text, gossip_generation int, listen_address inet, listen_port int, native_protocol_version text,
            partitioner text, rpc_address inet, rpc_port int, truncated_at map<uuid, blob>""",
        ),
        "peers": ("peer inet", f"{_NODE}, preferred_ip inet, rpc_address inet"),
        "peers_v2": (
            "peer inet, peer_port int",
            f"{_NODE}, native_address inet, native_port int, preferred_ip inet, preferred_port int",
        ),
        "size_estimates": (f"{_TABLE}, range_start text, range_end text", _ESTIMATE),
        "table_estimates": (f"{_TABLE}, range_type text, range_start text, range_end text", _ESTIMATE),
        "IndexInfo": ("table_name text, index_name text", "value blob"),
        "built_views": (f"{_KEYSPACE}, view_name text", "status_replicated boolean"),
        "view_builds_in_progress": (
            f"{_KEYSPACE}, view_name text, start_token text, end_token text",
            "keys_built bigint, last_token text",
        ),
    },
    DISTRIBUTED: {"view_build_status": (f"({_KEYSPACE}, view_name text), host_id uuid", "status text")},
    SCHEMA: {
        "keyspaces": (_KEYSPACE, f"durable_writes boolean, replication {_TEXT_MAP}"),
        "tables": (_TABLE, f"{_OPTIONS}, flags frozen<set<text>>"),
        "columns": (_COLUMN, _COLUMNS),
        "dropped_columns": (_COLUMN, "dropped_time timestamp, kind text, type text"),
        "column_masks": (
            _COLUMN,
            f"""function_argument_nulls frozen<list<boolean>>, function_argument_types {_TEXTS},
            function_argument_values {_TEXTS}, function_keyspace text, function_name text""",
        ),
        "types": (f"{_KEYSPACE}, type_name text", f"field_names {_TEXTS}, field_types {_TEXTS}"),
        "indexes": (f"{_TABLE}, index_name text", f"kind text, options {_TEXT_MAP}"),
        "triggers": (f"{_TABLE}, trigger_name text", f"options {_TEXT_MAP}"),
        "views": (
            f"{_KEYSPACE}, view_name text",
            f"{_OPTIONS}, base_table_id uuid, base_table_name text, include_all_columns boolean, where_clause text",
        ),
        "functions": (
            f"{_KEYSPACE}, function_name text, argument_types {_TEXTS}",
            f"argument_names {_TEXTS}, body text, called_on_null_input boolean, language text, return_type text",
        ),
        "aggregates": (
            f"{_KEYSPACE}, aggregate_name text, argument_types {_TEXTS}",
            "final_func text, initcond text, return_type text, state_func text, state_type text",
        ),
    },
    TRACES: {
        "sessions": (
            "session_id uuid",
            """client inet, command text, coordinator inet, coordinator_port int, duration int,
            parameters map<text, text>, request text, started_at timestamp""",
        ),
        "events": (
            "session_id uuid, event_id timeuuid",
            "activity text, source inet, source_elapsed int, source_port int, thread text",
        ),
    },
    VIEWS: {
        "settings": ("name text", "value text"),
        "clients": (
            "address inet, port int",
            f"""client_options {_TEXT_MAP}, connection_stage text, driver_name text, driver_version text, hostname text,
            keyspace_name text, protocol_version int, request_count bigint, ssl_cipher_suite text, ssl_enabled boolean,
            ssl_protocol text, username text""",
        ),
    },
    VIRTUAL_SCHEMA: {"keyspaces": (_KEYSPACE, ""), "tables": (_TABLE, "comment text"), "columns": (_COLUMN, _COLUMNS)},
    AUTH: {
        "roles": ("role text", "can_login boolean, is_superuser boolean, member_of set<text>, salted_hash text"),
        "role_members": ("role text, member text", ""),
        "role_permissions": ("role text, resource text", "permissions set<text>"),
        "resource_role_permissons_index": ("resource text, role text", ""),  # misspelled as in Cassandra
        "network_permissions": ("role text", "dcs frozen<set<text>>"),
        "cidr_permissions": ("role text", "cidr_groups frozen<set<text>>"),
        "cidr_groups": ("cidr_group text", "cidrs frozen<set<tuple<inet, smallint>>>"),
        "identity_to_role": ("identity text", "role text"),
    },
}

_LOCAL = (("class", f"{PACKAGE}LocalStrategy"),)
_REPLICATIONS = {  # as Cassandra shows them
    name: (("class", f"{PACKAGE}SimpleStrategy"), ("replication_factor", factor))
    for name, factor in ((AUTH, "1"), (DISTRIBUTED, "3"), (TRACES, "2"))
}
KEYSPACES = tuple(Keyspace(name, _REPLICATIONS.get(name, _LOCAL)) for name in _DEFINITIONS)


def is_system_keyspace(name: str) -> bool:
    """Also true for Cassandra's others, which do not exist here and which no user may create."""
    return name.lower() in _RESERVED


@cache
def tables() -> tuple[TypedTable, ...]:
    return tuple(
        _table(keyspace, name, *columns)
        for keyspace in KEYSPACES
        for name, columns in _DEFINITIONS[keyspace.name].items()
    )


def _table(keyspace: Keyspace, name: str, key: str, others: str) -> TypedTable:
    key_names, key_columns = re.sub(r"(?<=\w) [\w<>]+", "", key), re.sub("[()]", "", key)
    statement = parse(f"CREATE TABLE {quote_name(name)} ({key_columns}, {others}, PRIMARY KEY ({key_names}))").statement
    assert isinstance(statement, ast.CreateTable)
    digest = hashlib.md5(f"{keyspace.name}{name}".encode(), usedforsecurity=False).digest()
    return create_table(keyspace, statement, UUID(bytes=digest, version=3))
