"""Runs the statements about namespaces."""

from __future__ import annotations

from hypercell.hql.context import Context
from hypercell.hql.hints import path_hint
from hypercell.hql.located_errors import StatementError
from hypercell.hql.results import Lines, NamespaceChanged, Rows
from hypercell.hql.statements import CreateNamespace, DropNamespace, Listing, Use
from hypercell.model.errors import Code, ignoring


async def use(context: Context, statement: Use) -> NamespaceChanged:
    path = context.namespace_path(statement.namespace)
    if not await context.client.namespace_exists(path):
        cause = f"there is no namespace {path}{await path_hint(context.client, path, of_namespace=True)}"
        raise StatementError(Code.NAMESPACE_DOES_NOT_EXIST, cause, statement.namespace.offset)
    return NamespaceChanged(path)


async def create(context: Context, statement: CreateNamespace) -> None:
    with ignoring(Code.NAMESPACE_EXISTS, when=statement.if_not_exists):
        await context.client.create_namespace(context.namespace_path(statement.namespace))


async def drop(context: Context, statement: DropNamespace) -> None:
    with ignoring(Code.NAMESPACE_DOES_NOT_EXIST, when=statement.if_exists):
        await context.client.drop_namespace(context.namespace_path(statement.namespace))


async def listing(context: Context, statement: Listing) -> Lines:
    entries = await context.client.listing(context.namespace)
    if not (statement.with_tables and statement.with_namespaces):
        names = [[name] for name, is_namespace in entries if is_namespace == statement.with_namespaces]
        return Lines.of_rows(["table" if statement.with_tables else "namespace"], names)
    lines = tuple(f"{name}\t(namespace)" if is_namespace else name for name, is_namespace in entries)
    kinds = [[name, "namespace" if is_namespace else "table"] for name, is_namespace in entries]
    return Lines(lines, rows=Rows(["name", "kind"], kinds))
