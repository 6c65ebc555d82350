import re
import shutil
import subprocess

import pytest
from thriftpy2.thrift import TType

from hypercell_idl.thrift import FOLDER, client, hql

SERVICE = hql.HqlService
PLAIN_TYPES = {name: getattr(TType, name.upper()) for name in ("bool", "i16", "i32", "i64", "string", "binary")}
TYPEDEFS = dict.fromkeys(["Future", "Namespace", "Scanner", "ScannerAsync", "Mutator", "MutatorAsync"], "i64")
TYPEDEFS |= {"Value": "binary", "CellsSerialized": "binary", "CellAsArray": "list<string>"}
ADDED_METHODS = {"check_and_put", "increment", "login"}
ADDED_FIELDS = {"ScanSpec": [(100, TType.BOOL, "reverse", False)]}  # last and optional, so that old clients are right


def test_every_method_is_there():
    assert len(set(SERVICE.thrift_services) - ADDED_METHODS) == 132


def test_only_two_methods_declare_no_exception():
    silent = {name for name in SERVICE.thrift_services if 1 not in getattr(SERVICE, f"{name}_result").thrift_spec}
    assert silent == {"generate_guid", "error_get_text"}


def test_positional_fields_of_a_scan_spec_keep_their_order():
    assert list(client.ScanSpec.thrift_spec) == [*range(1, 10), 14, *range(10, 14), *range(15, 20), 100]


@pytest.mark.parametrize("language", ["cpp", "go", "java", "js:node", "perl", "php", "py", "rb"])
def test_apache_thrift_compiles_it_without_a_warning(language, tmp_path):
    if not shutil.which("thrift"):
        pytest.skip("Apache Thrift's compiler, `thrift`, is not installed")
    command = ["thrift", "-r", "-strict", "--gen", language, "-out", tmp_path, FOLDER / "Hql.thrift"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    assert any(tmp_path.iterdir())


def described(name):
    """Return a type of the reference as thriftpy2 describes an element of that type."""
    name = TYPEDEFS.get(name, name)
    if name == "KeyFlag":
        return TType.I32, client.KeyFlag
    if inner := re.fullmatch(r"list<(.*)>", name):
        return TType.LIST, described(inner[1])
    if inner := re.fullmatch(r"map<(.*), (.*)>", name):
        return TType.MAP, (described(inner[1]), described(inner[2]))
    return PLAIN_TYPES.get(name) or (TType.STRUCT, getattr(client, name, None) or getattr(hql, name))


def type_of(field):
    return (field[0], field[2]) if len(field) == 4 else field[0]


def reference_rows(shared, start, end):
    text = (shared / "reference" / "thrift-api.md").read_text().replace("\\", "")
    lines = text[text.index(start) : text.index(end)].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("| ")]


def test_methods_match_the_reference(shared):
    shorthand = {"NS": "1: Namespace ns", "NT": "1: Namespace ns, 2: string table_name"}
    shorthand |= {"NN": "1: Namespace ns, 2: string name"}
    checked = set()
    for names, arguments, returns in reference_rows(shared, "### ClientService", "## 4. "):
        arguments = shorthand.get(arguments[:2], arguments[:2]) + arguments[2:]
        if arguments.startswith("same as"):
            arguments = shorthand[arguments.split()[-1]]
        for name in re.findall(r"`(\w+)`", names):
            shorthand[name] = arguments
            fields = re.findall(r"(\d): (\S+) (\w+)(?: = (\w+))?", arguments)
            declared, result = getattr(SERVICE, f"{name}_args"), getattr(SERVICE, f"{name}_result").thrift_spec
            assert [(n, type_of(f), f[1]) for n, f in declared.thrift_spec.items()] == [
                (int(number), described(kind), field) for number, kind, field, _ in fields
            ]
            defaults = [{"": None, "0": 0, "false": False, "true": True}[field[3]] for field in fields]
            assert [default for _, default in declared.default_spec] == defaults
            assert (type_of(result[0]) if 0 in result else None) == (None if returns == "void" else described(returns))
            checked.add(name)
    assert checked | ADDED_METHODS == set(SERVICE.thrift_services)


def test_structs_match_the_reference(shared):
    cells = {"Result": "list<Cell>", "HqlResult": "list<Cell>", "ResultSerialized": "CellsSerialized"}
    expected, current = {}, []
    for names, number, need, kind, field, _ in reference_rows(shared, "### Structs", "## 3. ")[1:]:
        current = re.findall(r"\*\*(\w+)\*\*", names) or current
        for name in current:
            own = cells.get(name, "list<CellAsArray>") if field == "cells" else kind
            expected.setdefault(name, []).append((int(number), described(own), field.split()[0], need == "req"))
    assert len(expected) == 22
    for name, fields in expected.items():
        declared, fields = described(name)[1].thrift_spec, fields + ADDED_FIELDS.get(name, [])
        assert [(number, type_of(field), field[1], field[-1]) for number, field in declared.items()] == fields
