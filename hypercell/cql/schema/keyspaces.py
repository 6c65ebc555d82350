"""CREATE and ALTER KEYSPACE."""

from __future__ import annotations

from msgspec.structs import replace

from hypercell.cql.errors import ConfigurationError, InvalidRequest
from hypercell.cql.schema import option_values as values
from hypercell.cql.syntax import ast
from hypercell.model.typed_schema import Keyspace, TextMap

DATACENTER = "datacenter1"
PACKAGE = "org.apache.cassandra.locator."

_FACTOR = "replication_factor"
_STRATEGIES = {"SimpleStrategy": _FACTOR, "NetworkTopologyStrategy": DATACENTER}  # with the one entry that each keeps
_COPIES = values.Rule("a number of copies", lambda text: values.integer(0).allows(text.removesuffix("/0")))


def check_options(given: ast.Options) -> None:
    """Make the checks that come before IF EXISTS and IF NOT EXISTS."""
    values.refuse_unknown(given, ("replication", "durable_writes"))
    if "replication" in given and (entries := values.get_map(given, "replication")) and "class" not in entries:
        raise ConfigurationError("the option replication needs a 'class'")


def create_keyspace(name: str, given: ast.Options) -> Keyspace:
    return _with_durability(Keyspace(name, _replication(values.get_map(given, "replication"), {})), given)


def alter_keyspace(keyspace: Keyspace, given: ast.Options) -> Keyspace:
    if given.get("replication"):
        replication = _replication(values.get_map(given, "replication"), dict(keyspace.replication))
        keyspace = replace(keyspace, replication=replication)
    return _with_durability(keyspace, given)


def replication_factor(keyspace: Keyspace) -> int:
    return sum(int(text.removesuffix("/0")) for name, text in keyspace.replication if name != "class")


def _with_durability(keyspace: Keyspace, given: ast.Options) -> Keyspace:
    if "durable_writes" not in given:
        return keyspace
    return replace(keyspace, durable_writes=values.get_boolean(given, "durable_writes"))


def _replication(entries: dict[str, str], previous: dict[str, str]) -> TextMap:
    if entries.get("class", "").removeprefix(PACKAGE) == "LocalStrategy":
        raise InvalidRequest("LocalStrategy is only for the system keyspaces")
    strategy = values.take_class(entries, "replication", PACKAGE, _STRATEGIES)
    kept = _STRATEGIES[strategy]
    if kept == _FACTOR or not entries:
        entries.setdefault(_FACTOR, previous.get(_FACTOR, "1"))
    if kept == DATACENTER:
        if factor := entries.get(_FACTOR):  # it is the default for each data centre that has none yet
            values.check_entries(strategy, {_FACTOR: entries.pop(_FACTOR)}, {_FACTOR: _COPIES})
            entries.setdefault(DATACENTER, previous.get(DATACENTER, str(int(factor.removesuffix("/0")))))
        entries = {name: text for name, text in entries.items() if text != "0"}
        if set(entries) != {DATACENTER}:
            raise ConfigurationError(f"{strategy} needs copies in {DATACENTER!r}, which is the only data centre")
    values.check_entries(strategy, entries, {kept: _COPIES})
    return values.text_map(entries | {"class": PACKAGE + strategy})
