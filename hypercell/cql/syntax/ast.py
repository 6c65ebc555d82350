"""What the parser makes of a statement. Names are final: unquoted ones are in lower case, and quotes are removed."""

from __future__ import annotations

from enum import StrEnum, auto
from typing import Literal

from msgspec import Struct

from hypercell.model.data_types import DataType, Kind


class Node(Struct, frozen=True, gc=False):
    pass


class Name(Node, frozen=True):
    keyspace: str | None
    name: str


class TypeName(Node, frozen=True):
    """A type as it was written. `types.resolve_type` checks it, and finds its user types."""

    kind: Kind
    parts: tuple[TypeName, ...] = ()
    frozen: bool = False  # it stood in `frozen<>`
    dimension: int = 0
    user_type: Name | None = None


# Terms, which stand for values.


class ConstantKind(StrEnum):
    STRING = "a string"
    INTEGER = "an integer"
    FLOAT = "a floating-point number"
    BOOLEAN = "a boolean"
    DURATION = "a duration"
    UUID = "a UUID"
    HEX = "a blob"


class Constant(Node, frozen=True):
    kind: ConstantKind
    text: str  # as written, but a string is without its quotes, and NaN and Infinity are spelled so


class Null(Node, frozen=True):
    pass


class Marker(Node, frozen=True):
    index: int  # among the markers of the whole statement


class ListLiteral(Node, frozen=True):
    """Also a vector."""

    items: tuple[Expression, ...]


class SetLiteral(Node, frozen=True):
    """`{}` is also an empty map."""

    items: tuple[Expression, ...]


class MapLiteral(Node, frozen=True):
    """In a selector it is also a user type's value, whose keys are then `ColumnRef`s."""

    entries: tuple[tuple[Expression, Expression], ...]


class FieldsLiteral(Node, frozen=True):
    """A user type's value."""

    fields: tuple[tuple[str, Expression], ...]


class TupleLiteral(Node, frozen=True):
    """With one item, it is mere parentheses unless a tuple is expected."""

    items: tuple[Expression, ...]


class TypeHint(Node, frozen=True):
    """`(type) operand`"""

    type: TypeName
    operand: Expression


class Cast(Node, frozen=True):
    operand: Expression
    type: DataType


class Call(Node, frozen=True):
    """In a selector, `count(*)` and `count(1)` are `count_rows()`."""

    function: Name
    arguments: tuple[Expression, ...]


class Operation(Node, frozen=True):
    operator: str  # one of + - * / %
    operands: tuple[Expression, ...]  # two, or one for a negation


# These occur only in selectors, where they mix with the above.


class ColumnRef(Node, frozen=True):
    name: str


class FieldRef(Node, frozen=True):
    operand: Expression
    field: str


class ElementRef(Node, frozen=True):
    operand: Expression
    key: Expression


class SliceRef(Node, frozen=True):
    """`operand[low..high]`"""

    operand: Expression
    low: Expression | None
    high: Expression | None


class CellProperty(Node, frozen=True):
    function: str  # writetime, maxwritetime or ttl
    operand: Expression  # a column, or a field, an element or a slice of one


Expression = (
    Constant
    | Null
    | Marker
    | ListLiteral
    | SetLiteral
    | MapLiteral
    | FieldsLiteral
    | TupleLiteral
    | TypeHint
    | Cast
    | Call
    | Operation
    | ColumnRef
    | FieldRef
    | ElementRef
    | SliceRef
    | CellProperty
)
Integer = Constant | Marker


# Reads and writes.


class Operator(StrEnum):
    EQ = "="
    LT = "<"
    LTE = "<="
    GT = ">"
    GTE = ">="
    NEQ = "!="
    IN = "IN"
    CONTAINS = "CONTAINS"
    CONTAINS_KEY = "CONTAINS KEY"
    LIKE = "LIKE"
    IS_NOT = "IS NOT"  # its value is always Null


class InList(Node, frozen=True):
    """The value of `IN (...)`. That of `IN ?` is a Marker."""

    items: tuple[Expression, ...]


class Relation(Node, frozen=True):
    """Also a condition after IF, and only there can it have a `field`."""

    column: str
    operator: Operator
    value: Expression | InList
    key: Expression | None = None  # column[key]
    field: str | None = None  # column.field


class TupleRelation(Node, frozen=True):
    columns: tuple[str, ...]
    operator: Operator
    value: TupleLiteral | Marker | InList  # whose items are all tuples, or all markers


class TokenRelation(Node, frozen=True):
    columns: tuple[str, ...]
    operator: Operator
    value: Expression


class IndexExpression(Node, frozen=True):
    """`expr(index, value)`"""

    index: str
    value: Expression


Where = tuple[Relation | TupleRelation | TokenRelation | IndexExpression, ...]


class Selector(Node, frozen=True):
    expression: Expression
    alias: str | None = None


class Ordering(Node, frozen=True):
    column: str
    descending: bool = False
    nearest_to: Expression | None = None  # ANN OF


class Select(Node, frozen=True):
    table: Name
    selectors: tuple[Selector, ...]  # none for *
    where: Where = ()
    group_by: tuple[Expression, ...] = ()
    order_by: tuple[Ordering, ...] = ()
    per_partition_limit: Integer | None = None
    limit: Integer | None = None
    allow_filtering: bool = False
    distinct: bool = False
    json: bool = False


class Using(Node, frozen=True):
    timestamp: Integer | None = None
    ttl: Integer | None = None


class Insert(Node, frozen=True):
    table: Name
    columns: tuple[str, ...]
    values: tuple[Expression, ...]  # not yet checked to be as many
    if_not_exists: bool = False
    using: Using = Using()


class InsertJson(Node, frozen=True):
    table: Name
    json: Constant | Marker
    default_unset: bool = False
    if_not_exists: bool = False
    using: Using = Using()


class Action(StrEnum):
    SET = auto()  # c = v, c[key] = v or c.field = v
    ADD = auto()  # c = c + v or c += v; also c = c -1, with its negative value
    SUBTRACT = auto()
    PREPEND = auto()  # c = v + c


class Assignment(Node, frozen=True):
    column: str
    action: Action
    value: Expression
    key: Expression | None = None
    field: str | None = None


class Update(Node, frozen=True):
    table: Name
    assignments: tuple[Assignment, ...]
    where: Where
    conditions: tuple[Relation, ...] = ()
    if_exists: bool = False
    using: Using = Using()


class Deletion(Node, frozen=True):
    column: str
    key: Expression | None = None
    field: str | None = None


class Delete(Node, frozen=True):
    table: Name
    deletions: tuple[Deletion, ...]  # none for whole rows
    where: Where
    conditions: tuple[Relation, ...] = ()
    if_exists: bool = False
    using: Using = Using()


Write = Insert | InsertJson | Update | Delete


class Batch(Node, frozen=True):
    kind: Literal["logged", "unlogged", "counter"]
    statements: tuple[Write, ...]
    using: Using = Using()


class Use(Node, frozen=True):
    keyspace: str


class Truncate(Node, frozen=True):
    table: Name


# Schemas.

Options = dict[str, str | dict[str, str]]  # each constant as its text


class CreateKeyspace(Node, frozen=True):
    name: str
    options: Options
    if_not_exists: bool = False


class AlterKeyspace(Node, frozen=True):
    name: str
    options: Options
    if_exists: bool = False


class DropKeyspace(Node, frozen=True):
    name: str
    if_exists: bool = False


class ColumnDefinition(Node, frozen=True):
    name: str
    type: TypeName
    static: bool = False
    mask: Call | None = None  # without the column as its first argument; DEFAULT is `mask_default()`


class PrimaryKey(Node, frozen=True):
    partition: tuple[str, ...]
    clustering: tuple[str, ...] = ()


class CreateTable(Node, frozen=True):
    name: Name
    columns: tuple[ColumnDefinition, ...]
    primary_keys: tuple[PrimaryKey, ...]  # a valid statement has one
    clustering_order: tuple[Ordering, ...]
    options: Options
    compact_storage: bool = False
    if_not_exists: bool = False


class AddColumns(Node, frozen=True):
    """Also the new field of a user type."""

    columns: tuple[ColumnDefinition, ...]
    if_not_exists: bool = False


class DropColumns(Node, frozen=True):
    names: tuple[str, ...]
    timestamp: int | None = None
    if_exists: bool = False


class Rename(Node, frozen=True):
    """Of columns or fields."""

    names: dict[str, str]  # the new one for each old one
    if_exists: bool = False


class ChangeType(Node, frozen=True):
    """Of a column or a field."""

    name: str
    type: TypeName


class ChangeMask(Node, frozen=True):
    name: str
    mask: Call | None  # None drops it
    if_exists: bool = False


class ChangeOptions(Node, frozen=True):
    options: Options


class DropCompactStorage(Node, frozen=True):
    pass


TableChange = AddColumns | DropColumns | Rename | ChangeType | ChangeMask | ChangeOptions | DropCompactStorage


class AlterTable(Node, frozen=True):
    name: Name
    change: TableChange
    if_exists: bool = False


class DropTable(Node, frozen=True):
    name: Name
    if_exists: bool = False


class CreateType(Node, frozen=True):
    name: Name
    fields: tuple[ColumnDefinition, ...]
    if_not_exists: bool = False


class AlterType(Node, frozen=True):
    name: Name
    change: AddColumns | Rename | ChangeType
    if_exists: bool = False


class DropType(Node, frozen=True):
    name: Name
    if_exists: bool = False


class IndexTarget(Node, frozen=True):
    column: str
    part: str | None = None  # values, keys, entries or full


class CreateIndex(Node, frozen=True):
    name: str | None
    table: Name
    targets: tuple[IndexTarget, ...]
    custom: bool
    using: str | None
    options: Options
    if_not_exists: bool = False


class DropIndex(Node, frozen=True):
    name: Name
    if_exists: bool = False


class CreateView(Node, frozen=True):
    name: Name
    query: Select
    primary_key: PrimaryKey
    clustering_order: tuple[Ordering, ...]
    options: Options
    if_not_exists: bool = False


class AlterView(Node, frozen=True):
    name: Name
    options: Options
    if_exists: bool = False


class DropView(Node, frozen=True):
    name: Name
    if_exists: bool = False


class CreateCode(Node, frozen=True):
    """A function, an aggregate or a trigger. Hypercell never runs a user's code, so the rest is not kept."""

    what: str
    name: Name


class DropCode(Node, frozen=True):
    what: str
    name: Name
    table: Name | None = None  # of a trigger
    if_exists: bool = False


class Describe(Node, frozen=True):
    """`what` is one of these, or empty where only a name was given:

    cluster, schema, full schema, keyspaces, tables, types, functions, aggregates, which have no name;
    keyspace, only keyspace, which may have one; table, type, index, view, function, aggregate.
    """

    what: str
    name: Name | None = None
    with_internals: bool = False


SchemaStatement = (
    CreateKeyspace
    | AlterKeyspace
    | DropKeyspace
    | CreateTable
    | AlterTable
    | DropTable
    | CreateType
    | AlterType
    | DropType
    | CreateIndex
    | DropIndex
    | CreateView
    | AlterView
    | DropView
    | CreateCode
    | DropCode
)


# Roles and rights.


class RoleOptions(Node, frozen=True):
    """What was not given is None."""

    password: str | None = None
    hashed_password: str | None = None
    superuser: bool | None = None
    login: bool | None = None
    options: dict[str, str] | None = None
    datacenters: tuple[str, ...] | None = None  # empty for all
    cidrs: tuple[str, ...] | None = None


class CreateRole(Node, frozen=True):
    """Also CREATE USER, which sets `login`."""

    name: str
    options: RoleOptions
    if_not_exists: bool = False


class AlterRole(Node, frozen=True):
    name: str
    options: RoleOptions
    if_exists: bool = False


class DropRole(Node, frozen=True):
    name: str
    if_exists: bool = False


class ListRoles(Node, frozen=True):
    of: str | None = None
    recursive: bool = True


class ListUsers(Node, frozen=True):
    pass


class GrantRole(Node, frozen=True):
    role: str
    grantee: str
    revoke: bool = False


class Resource(Node, frozen=True):
    """`what` is one of: keyspaces, keyspace, tables, table, roles, role, functions, function, mbeans, mbean."""

    what: str
    keyspace: str | None = None
    name: str | None = None
    argument_types: tuple[TypeName, ...] = ()


class GrantPermissions(Node, frozen=True):
    permissions: frozenset[str]  # in lower case; only those that apply to the resource, and at least one
    resource: Resource
    grantee: str
    revoke: bool = False


class ListPermissions(Node, frozen=True):
    permissions: frozenset[str]
    resource: Resource | None = None
    of: str | None = None
    recursive: bool = True


class AddIdentity(Node, frozen=True):
    identity: str
    role: str
    if_not_exists: bool = False


class DropIdentity(Node, frozen=True):
    identity: str
    if_exists: bool = False


AccessStatement = (
    CreateRole
    | AlterRole
    | DropRole
    | ListRoles
    | ListUsers
    | GrantRole
    | GrantPermissions
    | ListPermissions
    | AddIdentity
    | DropIdentity
)
Statement = Select | Write | Batch | Use | Truncate | Describe | SchemaStatement | AccessStatement
