"""The statements about roles and permissions. They are checked when they run."""

from __future__ import annotations

from hypercell.cql.backend import Backend
from hypercell.cql.errors import InvalidRequest
from hypercell.cql.options import Options
from hypercell.cql.plans.plan import Plan
from hypercell.cql.results import Result
from hypercell.cql.roles import changes, listings
from hypercell.cql.syntax import ast


class Access(Plan):
    def __init__(self, statement: ast.AccessStatement, keyspace: str | None) -> None:
        self._statement, self._keyspace = statement, keyspace

    async def run(self, backend: Backend, options: Options) -> Result:
        cluster = backend.client.cluster
        match statement := self._statement:
            case ast.CreateRole():
                return await changes.create_role(cluster, statement)
            case ast.AlterRole():
                return await changes.alter_role(cluster, statement)
            case ast.DropRole():
                return await changes.drop_role(cluster, statement)
            case ast.GrantRole():
                return await changes.grant_role(cluster, statement)
            case ast.GrantPermissions():
                return await changes.grant_permissions(backend, statement)
            case ast.ListRoles():
                return await listings.list_roles(cluster, statement)
            case ast.ListUsers():
                return await listings.list_users(cluster)
            case ast.ListPermissions():
                return await listings.list_permissions(cluster, statement, self._keyspace)
        raise InvalidRequest("identities are not supported: the common name of a certificate is its role")
