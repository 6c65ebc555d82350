"""Whatever is added to the IDL must say who may call it."""

import importlib
import pkgutil

import hypercell_idl
from hypercell.access.gate import Gate
from hypercell.access.grants import RightsRecord, RolesRecord
from hypercell.access.rights import Rights
from hypercell.catalog.clean_shutdowns import CleanShutdownsRecord
from hypercell.catalog.records import decode, encode
from hypercell.runtime.tasks import Tasks
from hypercell_idl.access import Right
from hypercell_idl.call import Call
from hypercell_idl.roles import Role
from hypercell_thriftbroker.methods import METHODS, USER_METHODS
from tests.support.secure import denied


def test_every_internal_call_declares_its_need():
    modules = pkgutil.iter_modules(hypercell_idl.__path__)
    names = {module.name for module in modules} - {"dfsbroker"}  # no user reaches its port
    found = [each for name in names for each in vars(importlib.import_module(f"hypercell_idl.{name}")).values()]
    calls = {each for each in found if isinstance(each, type) and issubclass(each, Call)} - {Call}
    assert len(calls) > 40
    assert [call for call in calls if call.needs is None] == []
    assert [call for call in calls if not set(call.needs.fields) <= set(call.__struct_fields__)] == []


def test_every_thrift_method_declares_its_need():
    assert [name for name, method in METHODS.items() if USER_METHODS[name].handler is method.handler] == []


async def test_a_call_that_declares_nothing_is_refused():
    class Forgotten(Call[None]):
        pass

    tasks = Tasks()
    with denied("Forgotten is for services only"):
        Gate(None, tasks, None).admit("root", Forgotten(), lambda: None)
    await tasks.close()


def test_a_right_holds_below_its_namespace_and_not_beside_it():
    rights = Rights("u", {"/a": Right.WRITE, "/a/b": Right.READ, "/c/d": Right.ADMIN})
    paths = ["/", "/a", "/a/b", "/ab", "/c", "/c/d", "/c/d/e", "/c/de", "/sys", "/sy", "/tmp"]
    assert [path for path in paths if rights.allows(Right.WRITE, path)] == ["/a", "/a/b", "/c/d", "/c/d/e"]
    assert [path for path in paths if rights.allows(Right.ADMIN, path)] == ["/c/d", "/c/d/e"]
    assert [path for path in paths if not rights.may_know(path)] == ["/ab", "/c/de", "/sy", "/tmp"]
    assert [path for path in ["/a", "/a/", "/a/t", "/ab/t"] if rights.allows_table(Right.READ, path)] == ["/a/t"]


def test_the_stored_formats():
    for stored, record in [
        (b'{"grants":{"u":{"/a":1,"/":3}},"format":1}', RightsRecord({"u": {"/a": Right.READ, "/": Right.ADMIN}})),
        (
            b'{"roles":{"g":{"can_login":false},"u":{"password_hash":"$2a","member_of":["g"]}},"format":1}',
            RolesRecord({"g": Role(can_login=False), "u": Role(password_hash="$2a", member_of=("g",))}),
        ),
        (b'{"incarnations":["rs1-0000000007"],"format":1}', CleanShutdownsRecord(("rs1-0000000007",))),
    ]:
        assert (encode(record), decode("/node", stored, type(record))) == (stored, record)
