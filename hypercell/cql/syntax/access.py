"""The grammar of roles, users, identities and permissions. Each function starts after the words that name it."""

from __future__ import annotations

from typing import Any

from hypercell.cql.syntax import ast
from hypercell.cql.syntax.expressions import function_name
from hypercell.cql.syntax.lexer import END, WORD
from hypercell.cql.syntax.options import option_map
from hypercell.cql.syntax.tokens import NAMES, Tokens
from hypercell.cql.syntax.type_names import type_name

_STRING = ast.ConstantKind.STRING
_OWNING = frozenset({"alter", "drop", "authorize"})
_ON_TABLE = _OWNING | {"select", "modify", "unmask", "select_masked"}
_APPLICABLE = {
    **dict.fromkeys(["keyspaces", "keyspace", "tables"], _ON_TABLE | {"create"}),
    "table": _ON_TABLE,
    "roles": _OWNING | {"create", "describe"},
    "role": _OWNING | {"describe"},
    "functions": _OWNING | {"create", "execute"},
    "function": _OWNING | {"execute"},
    **dict.fromkeys(["mbeans", "mbean"], frozenset({"authorize", "describe", "execute", "modify", "select"})),
}
_PERMISSIONS = frozenset[str]().union(*_APPLICABLE.values())


def create_role(tokens: Tokens) -> ast.CreateRole:
    if_not_exists = tokens.if_not_exists()
    return ast.CreateRole(role_name(tokens), _role_options(tokens), if_not_exists)


def alter_role(tokens: Tokens) -> ast.AlterRole:
    if_exists = tokens.if_exists()
    return ast.AlterRole(role_name(tokens), _role_options(tokens), if_exists)


def create_user(tokens: Tokens) -> ast.CreateRole:
    if_not_exists = tokens.if_not_exists()
    return ast.CreateRole(user_name(tokens), ast.RoleOptions(login=True, **_user_options(tokens)), if_not_exists)


def alter_user(tokens: Tokens) -> ast.AlterRole:
    if_exists = tokens.if_exists()
    return ast.AlterRole(user_name(tokens), ast.RoleOptions(**_user_options(tokens)), if_exists)


def add_identity(tokens: Tokens) -> ast.AddIdentity:
    tokens.expect("identity")
    if_not_exists, identity = tokens.if_not_exists(), user_name(tokens)
    tokens.expect("to", "role")
    return ast.AddIdentity(identity, user_name(tokens), if_not_exists)


def grant(tokens: Tokens, revoke: bool = False) -> ast.GrantRole | ast.GrantPermissions:
    preposition, start = "from" if revoke else "to", tokens.at
    if tokens.peek(1) == preposition:
        role = role_name(tokens)
        tokens.expect(preposition)
        return ast.GrantRole(role, role_name(tokens), revoke)
    permissions = _permissions(tokens)
    tokens.expect("on")
    resource = _resource(tokens)
    if not permissions & _APPLICABLE[resource.what]:
        raise tokens.error("none of these permissions applies to this kind of resource", start)
    tokens.expect(preposition)
    return ast.GrantPermissions(permissions & _APPLICABLE[resource.what], resource, role_name(tokens), revoke)


def listing(tokens: Tokens) -> ast.ListUsers | ast.ListRoles | ast.ListPermissions:
    if tokens.accept("users"):
        return ast.ListUsers()
    permissions = None if tokens.accept("roles") else _permissions(tokens)
    resource = _resource(tokens) if permissions and tokens.accept("on") else None
    of, recursive = role_name(tokens) if tokens.accept("of") else None, not tokens.accept("norecursive")
    return ast.ListPermissions(permissions, resource, of, recursive) if permissions else ast.ListRoles(of, recursive)


def role_name(tokens: Tokens) -> str:
    return tokens.literal(_STRING) if tokens.peek() == _STRING else tokens.name("a role")


def user_name(tokens: Tokens) -> str:
    """Unlike a role's name, it keeps its case, and cannot be a keyword or be in double quotes."""
    if tokens.accept(WORD):
        return tokens.words[tokens.at - 1]
    if tokens.peek() != _STRING:
        raise tokens.expected("a user's name", " (a keyword needs single quotes)")
    return tokens.literal(_STRING)


def _user_options(tokens: Tokens) -> dict[str, Any]:
    given: dict[str, Any] = {}
    if tokens.accept("with"):
        name = _password_option(tokens)
        given[name] = tokens.literal(_STRING)
    if tokens.peek() in ("superuser", "nosuperuser"):
        given["superuser"] = tokens.take() == "superuser"
    return given


def _password_option(tokens: Tokens) -> str:
    hashed = tokens.accept("hashed")
    tokens.expect("password")
    return "hashed_password" if hashed else "password"


def _role_options(tokens: Tokens) -> ast.RoleOptions:
    given: dict[str, Any] = {}
    while tokens.accept("and" if given else "with"):
        start, (name, value) = tokens.at, _role_option(tokens)
        if name in given or {name, *given} >= {"password", "hashed_password"}:
            raise tokens.error("this option repeats an earlier one", start)
        given[name] = value
    return ast.RoleOptions(**given)


def _role_option(tokens: Tokens) -> tuple[str, object]:
    if tokens.peek() in ("password", "hashed"):
        name = _password_option(tokens)
        tokens.expect("=")
        return name, tokens.literal(_STRING)
    name = tokens.one_of("password", "login", "superuser", "options", "access")
    if name == "access":
        name = "datacenters" if tokens.one_of("to", "from") == "to" else "cidrs"
        everywhere = tokens.accept("all")
        tokens.expect(name)
        return name, () if everywhere else tokens.enclosed(lambda tokens: tokens.literal(_STRING), "{}")
    tokens.expect("=")
    return name, option_map(tokens) if name == "options" else tokens.literal(ast.ConstantKind.BOOLEAN).lower() == "true"


def _permissions(tokens: Tokens) -> frozenset[str]:
    def permission(tokens: Tokens) -> str:
        name = tokens.one_of(*sorted(_PERMISSIONS))
        tokens.accept("permission")
        return name

    if not tokens.accept("all"):
        return frozenset(tokens.several(permission))
    tokens.accept("permissions")
    return _PERMISSIONS


def _resource(tokens: Tokens) -> ast.Resource:
    kind = tokens.peek()
    names_table = kind in NAMES and tokens.peek(1) in (".", "to", "from", "of", "norecursive", ";", END)
    if names_table or kind not in ("all", "keyspace", "role", "function", "mbean", "mbeans"):
        tokens.accept("table")
        table = tokens.qualified_name()
        return ast.Resource("table", table.keyspace, table.name)
    tokens.take()
    if kind == "keyspace":
        return ast.Resource(kind, tokens.name("a keyspace"))
    if kind == "function":
        name = function_name(tokens)
        return ast.Resource(kind, name.keyspace, name.name, tokens.enclosed(type_name, may_be_empty=True))
    if kind != "all":
        return ast.Resource(kind, None, role_name(tokens) if kind == "role" else tokens.literal(_STRING))
    what = tokens.one_of("keyspaces", "tables", "roles", "functions", "mbeans")
    if what == "tables" or (what == "functions" and tokens.peek() == "in"):
        tokens.expect("in", "keyspace")
        return ast.Resource(what, tokens.name("a keyspace"))
    return ast.Resource(what)
