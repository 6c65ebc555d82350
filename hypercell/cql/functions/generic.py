"""token, to_json and from_json, whose types follow from where they are used."""

from __future__ import annotations

from hypercell.cql.errors import InvalidRequest
from hypercell.cql.functions.signatures import Factory, Function, Request, failure, spellings
from hypercell.cql.values import from_json, from_python, to_json
from hypercell.cql.values.objects import STRING_KINDS
from hypercell.cql.values.serialized import BadValue
from hypercell.model.data_types import BIGINT, TEXT
from hypercell.model.errors import HypercellError
from hypercell.typed.kernels.partition_key import partition_key, token


def _token_of(*values: bytes | None) -> bytes | None:
    present = [value for value in values if value is not None]
    try:
        return from_python(BIGINT, token(partition_key(present))) if len(present) == len(values) else None
    except HypercellError as error:
        raise InvalidRequest(error.cause) from None


def _token(request: Request) -> Function:
    if not (table := request.context.table):
        raise InvalidRequest("token() can only be used in a statement on a table")
    parameters = tuple(column.type for column in table.partition_key)
    return Function(name=request.name, parameters=parameters, returns=BIGINT, call=_token_of)


def _to_json(request: Request) -> Function:
    type = request.only_argument()
    empty_is_null = not type.parts and type.kind not in STRING_KINDS

    def call(value: bytes | None) -> bytes:
        return from_python(TEXT, to_json(type, None if empty_is_null and not value else value))

    return Function(name=request.name, parameters=(type,), returns=TEXT, call=call)


def _from_json(request: Request) -> Function:
    if not (type := request.receiver):
        raise InvalidRequest(f"{request.name}() cannot be selected, since nothing says which type it should give")

    def call(text: bytes | None) -> bytes | None:
        try:
            return None if text is None else from_json(type, text.decode())
        except BadValue as error:
            raise failure(request.name, [TEXT], error) from None

    return Function(name=request.name, parameters=(TEXT,), returns=type, call=call)


FACTORIES: dict[str, Factory] = {
    "token": _token,
    **dict.fromkeys(spellings("to_json"), _to_json),
    **dict.fromkeys(spellings("from_json"), _from_json),
}
