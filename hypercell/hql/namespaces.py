"""Runs the statements about namespaces."""

from __future__ import annotations

from hypercell.errors import Code, HypercellError
from hypercell.hql.context import Context
from hypercell.hql.places import StatementError
from hypercell.hql.results import Lines, NamespaceChanged, Nothing
from hypercell.hql.statements import CreateNamespace, DropNamespace, Listing, Use


async def use(context: Context, statement: Use) -> NamespaceChanged:
    path = context.namespace_path(statement.namespace)
    if not await context.client.namespace_exists(path):
        raise StatementError(Code.NAMESPACE_DOES_NOT_EXIST, f"there is no namespace {path}", statement.namespace.offset)
    return NamespaceChanged(path)


async def create(context: Context, statement: CreateNamespace) -> Nothing:
    try:
        await context.client.create_namespace(context.namespace_path(statement.namespace))
    except HypercellError as error:
        if not (statement.if_not_exists and error.code is Code.NAMESPACE_EXISTS):
            raise
    return Nothing()


async def drop(context: Context, statement: DropNamespace) -> Nothing:
    try:
        await context.client.drop_namespace(context.namespace_path(statement.namespace))
    except HypercellError as error:
        if not (statement.if_exists and error.code is Code.NAMESPACE_DOES_NOT_EXIST):
            raise
    return Nothing()


async def listing(context: Context, statement: Listing) -> Lines:
    entries = await context.client.listing(context.namespace)
    shown = [(name, is_namespace) for name, is_namespace in entries if statement.with_namespaces or not is_namespace]
    return Lines(tuple(f"{name}\t(namespace)" if is_namespace else name for name, is_namespace in shown))
