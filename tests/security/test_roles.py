"""The statements about roles and permissions, through the real driver."""

import itertools

import bcrypt
import pytest
import uvloop
from cassandra import InvalidRequest, Unauthorized
from cassandra.protocol import SyntaxException

from hypercell.access.policy import Policy
from hypercell.client.roles import read_policy
from hypercell.cql import errors
from hypercell.cql.native.runner import Runner
from hypercell.cql.roles.permissions import right_after
from hypercell.cql.syntax import parse
from hypercell.rpc.credentials import PasswordCredentials
from hypercell_idl import roles as calls
from hypercell_idl.access import Right
from tests.cql.oracle import REPLICATION
from tests.support.local import LocalCluster
from tests.support.roles import cheap_hash, create_user, logged_in, password_of
from tests.support.secure import denied, native

ALL = ["CREATE", "ALTER", "DROP", "SELECT", "MODIFY", "AUTHORIZE"]


def rows(session, text):
    return [tuple(row) for row in session.execute(text)]


def policy_of(secure):
    async def read():
        async with secure.native() as client:
            return await read_policy(client.cluster)

    return uvloop.run(read())


def test_a_change_of_permissions_gives_exactly_what_was_asked_or_is_refused():
    meanings = {None: set(), Right.READ: {"SELECT"}, Right.WRITE: {"SELECT", "MODIFY"}, Right.ADMIN: {*ALL}}
    subsets = [{*each} for size in range(1, 7) for each in itertools.combinations(ALL, size)]
    for (held, before), named, verb in itertools.product(meanings.items(), subsets, ["GRANT", "REVOKE"]):
        statement = parse(f"{verb} {', '.join(named)} ON KEYSPACE k {'TO' if verb == 'GRANT' else 'FROM'} r").statement
        wanted = before | named if verb == "GRANT" else before - named
        if wanted in meanings.values():
            assert meanings[right_after(statement, held)] == wanted
        else:
            with pytest.raises(errors.InvalidRequest, match="this would leave the role with"):
                right_after(statement, held)


def test_what_cannot_be_done_exactly_is_refused_and_changes_nothing(secure, root):
    root.execute("CREATE ROLE clerk")
    root.execute("CREATE ROLE chief")
    root.execute("GRANT clerk TO chief")
    root.execute("GRANT SELECT, MODIFY ON KEYSPACE wages TO clerk")
    before = policy_of(secure)
    for text, cause in [
        ("GRANT SELECT ON sales.t TO clerk", "not for one table"),
        ("REVOKE SELECT ON wages.t FROM clerk", "not for one table"),
        ("GRANT MODIFY ON KEYSPACE sales TO clerk", "GRANT SELECT, MODIFY"),
        ("REVOKE SELECT ON KEYSPACE wages FROM clerk", "leave the role with MODIFY"),
        ("GRANT ALL ON ALL TABLES IN KEYSPACE sales TO clerk", "the keyspace itself"),
        ("GRANT SELECT ON ALL KEYSPACES TO clerk", "cell tables of every other namespace"),
        ("REVOKE ALL ON ALL KEYSPACES FROM root", "is a superuser"),
        ("GRANT UNMASK ON KEYSPACE sales TO clerk", "masking"),
        ("GRANT ALTER ON ROLE chief TO clerk", "superusers manage them"),
        ("GRANT EXECUTE ON ALL FUNCTIONS TO clerk", "no permissions on functions"),
        ("GRANT SELECT ON KEYSPACE system_auth TO clerk", "take no grants"),
        ("GRANT SELECT ON KEYSPACE absent TO clerk", "no keyspace 'absent'"),
        ("GRANT SELECT ON KEYSPACE a TO clerk", "no keyspace 'a'"),  # a namespace of cell tables
        ("GRANT SELECT ON KEYSPACE sales TO absent", "no role absent"),
        ("GRANT absent TO clerk", "no role absent"),
        ("GRANT chief TO clerk", "a member of itself"),
        ("GRANT clerk TO clerk", "a member of itself"),
        ("CREATE ROLE clerk", "already exists"),
        ("CREATE ROLE reader", "since it was granted a right"),
        ("CREATE ROLE 'hypercell-service'", "is no user"),
        ("CREATE ROLE '../x'", "not a user's name"),
        ("CREATE ROLE x WITH PASSWORD = ''", "1 to 72 bytes"),
        (f"CREATE ROLE x WITH PASSWORD = '{'é' * 37}'", "1 to 72 bytes"),
        ("CREATE ROLE x WITH HASHED PASSWORD = 'plain'", "must be a bcrypt hash"),
        (f"CREATE ROLE x WITH HASHED PASSWORD = '$2a$31${'.' * 53}'", "cost of 10 to 14"),
        ("CREATE ROLE x WITH ACCESS FROM CIDRS {'office'}", "CIDR groups"),
        ("CREATE ROLE x WITH OPTIONS = {'a': 1}", "OPTIONS"),
        ("ALTER ROLE absent WITH LOGIN = true", "no role absent"),
        ("ALTER ROLE clerk", "changes nothing"),
        ("DROP ROLE absent", "no role 'absent'"),
        ("DROP ROLE root", "their own role"),
        ("ADD IDENTITY 'i' TO ROLE 'clerk'", "identities are not supported"),
    ]:
        with pytest.raises(InvalidRequest) as caught:
            root.execute(text)
        assert cause in str(caught.value).replace("\\'", "'"), text
    with pytest.raises(Unauthorized, match="own role"):
        root.execute("ALTER ROLE root WITH SUPERUSER = false")
    for text in ["CREATE ROLE IF NOT EXISTS clerk WITH SUPERUSER = true", "DROP ROLE IF EXISTS absent"]:
        root.execute(text)
    root.execute("ALTER ROLE IF EXISTS absent WITH SUPERUSER = true")
    assert policy_of(secure) == before


def test_listings_have_cassandras_shapes(root):
    for text in [
        "CREATE ROLE staff",
        "CREATE ROLE boss WITH SUPERUSER = true",
        "GRANT SELECT ON ALL TABLES IN KEYSPACE sales TO staff",
        "GRANT staff TO boss",
    ]:
        root.execute(text)
    create_user(root, "Ann", "boss", "SELECT ON KEYSPACE wages", "MODIFY ON KEYSPACE wages")
    listed = root.execute("LIST ROLES OF 'Ann'")
    assert listed.column_names == ["role", "super", "login", "options", "datacenters"]
    assert listed.all() == [
        ("Ann", False, True, {}, "ALL"),
        ("boss", True, False, {}, "ALL"),
        ("staff", False, False, {}, "ALL"),
    ]
    assert [row[0] for row in rows(root, "LIST ROLES OF 'Ann' NORECURSIVE")] == ["Ann", "boss"]
    users = root.execute("LIST USERS")
    assert users.column_names == ["name", "super", "datacenters"]
    assert [row for row in users if row.name in ("Ann", "boss", "reader")] == [
        ("Ann", True, "ALL"),
        ("reader", False, "ALL"),
    ]
    permissions = root.execute("LIST ALL PERMISSIONS OF 'Ann'")
    assert permissions.column_names == ["role", "username", "resource", "permission"]
    assert permissions.all() == [
        ("Ann", "Ann", "<keyspace wages>", "SELECT"),
        ("Ann", "Ann", "<keyspace wages>", "MODIFY"),
        ("staff", "staff", "<keyspace sales>", "SELECT"),
    ]
    assert rows(root, "LIST MODIFY ON wages.t") == [("Ann", "Ann", "<keyspace wages>", "MODIFY")]
    assert rows(root, "LIST ALL ON wages.t NORECURSIVE") == []
    assert rows(root, "LIST SELECT OF deep") == [("deep", "deep", "<namespace /a/sub>", "SELECT")]
    root.execute("DROP ROLE boss")
    assert [row[0] for row in rows(root, "LIST ROLES OF 'Ann'")] == ["Ann"]


def test_system_auth_has_cassandras_tables_and_shows_hashes_only_to_superusers(secure, root):
    root.execute("CREATE ROLE staff")
    create_user(root, "bob", "staff", "SELECT, MODIFY ON KEYSPACE wages")
    assert root.execute("SELECT * FROM system_auth.roles WHERE role = 'bob'").one()._asdict() == {
        "role": "bob",
        "can_login": True,
        "is_superuser": False,
        "member_of": {"staff"},
        "salted_hash": cheap_hash(password_of("bob")),
    }
    assert rows(root, "SELECT * FROM system_auth.role_members") == [("staff", "bob")]
    with logged_in(secure, "bob") as bob:
        assert sorted(rows(bob, "SELECT role, salted_hash FROM system_auth.roles")) == [("bob", None), ("staff", None)]
        assert rows(bob, "SELECT * FROM system_auth.role_permissions") == [("bob", "data/wages", {"SELECT", "MODIFY"})]
        assert rows(bob, "SELECT * FROM system_auth.resource_role_permissons_index") == [("data/wages", "bob")]
    with pytest.raises(Unauthorized, match="cannot be written"):
        root.execute("UPDATE system_auth.roles SET is_superuser = true WHERE role = 'bob'")


def test_a_revocation_that_leaves_the_access_says_so(root):
    root.execute("CREATE ROLE staff")
    root.execute("GRANT SELECT ON KEYSPACE sales TO staff")
    create_user(root, "ann", "staff", "ALL ON KEYSPACE sales")
    for text, warnings in [
        ("REVOKE ALL ON KEYSPACE sales FROM ann", ["ann still has a greater right on /sales"]),
        ("REVOKE SELECT ON KEYSPACE wages FROM ann", ["ann itself was not granted that on /wages"]),
        ("REVOKE staff FROM ann", []),
        ("REVOKE staff FROM ann", ["staff was not granted to ann itself"]),
    ]:
        assert [each.split(",")[0] for each in root.execute(text).response_future.warnings or []] == warnings


async def test_only_a_superuser_manages_roles_and_sees_others(secure, root):
    create_user(root, "ann", "ALL ON KEYSPACE sales")
    create_user(root, "bob", "SELECT ON KEYSPACE wages")
    with logged_in(secure, "ann") as ann:
        for text in [
            "CREATE ROLE x",
            "DROP ROLE bob",
            "ALTER ROLE bob WITH PASSWORD = 'mine'",
            "ALTER ROLE ann WITH SUPERUSER = true",
            "GRANT bob TO ann",
            "GRANT SELECT ON KEYSPACE wages TO ann",
            "GRANT SELECT ON KEYSPACE absent TO ann",
            "REVOKE SELECT ON KEYSPACE wages FROM bob",
            "LIST ROLES OF bob",
            "LIST ALL OF absent",
        ]:
            with pytest.raises(Unauthorized):
                ann.execute(text)
        ann.execute("GRANT SELECT ON KEYSPACE sales TO bob")
        assert {(row.role, row.resource) for row in ann.execute("LIST ALL")} == {
            ("ann", "<keyspace sales>"),
            ("bob", "<keyspace sales>"),
        }
    other = cheap_hash(password_of("bob"))
    credentials = PasswordCredentials("ann", password_of("ann"), secure.certs.folder / "ca.pem")
    async with native(secure.hyperspace, credentials) as client:  # the master refuses too, not only the library
        for call in [
            calls.CreateRole("token", "x", "", True, True),
            calls.AlterRole("bob", other),
            calls.AlterRole("ann", other, is_superuser=True),
            calls.DropRole("bob"),
            calls.SetMembership("root", "ann", True),
            calls.ReplaceRight("ann", "/wages", None, Right.READ),
            calls.RestoreRoles({}),
        ]:
            with denied("ann has no admin right"):
                await client.cluster.call_master(call)
        with denied("ann has no admin right"):
            await client.cluster.catalog.read("/roles")
        assert (await read_policy(client.cluster)).roles == {"ann": calls.Role()}  # with no hash
        assert (await Runner(client).run("LIST ROLES")).count == 1


def test_a_password_is_kept_only_as_a_salted_hash(secure, root):
    secret = "correct-horse-4711"
    root.execute(f"CREATE ROLE ann WITH PASSWORD = '{secret}' AND LOGIN = true")
    root.execute(root.prepare(f"CREATE USER bob WITH PASSWORD '{secret}'"))
    one, other = (role.password_hash for role in policy_of(secure).roles.values())
    assert (one != other, one[:7], bcrypt.checkpw(secret.encode(), one.encode())) == (True, "$2a$12$", True)
    for form in [
        "ROLE x WITH PASSWORD '{}'",
        'ROLE x WITH PASSWORD = "{}"',
        "USER x WITH PASSWORD = '{}'",
        "USER x '{}'",
    ]:
        with pytest.raises(SyntaxException) as caught:
            root.execute("CREATE " + form.format(secret))
        assert "horse" not in str(caught.value)
    with pytest.raises(Exception, match="the password is wrong"), logged_in(secure, secret, secret):
        pass
    files = [path for folder in ("logs", "hyperspace") for path in (secure.dir / folder).rglob("*") if path.is_file()]
    stored = b"".join(path.read_bytes() for path in files)
    assert (one.encode() in stored, b"a wrong password for" in stored, b"horse" in stored) == (True, True, False)


async def test_without_tls_no_role_can_be_made_since_it_would_protect_nothing():
    async with LocalCluster() as cluster:
        runner = Runner(cluster.client)
        await runner.run(f"CREATE KEYSPACE k WITH {REPLICATION}")
        await cluster.client.set_right("ann", "/a", Right.READ)
        await cluster.client.set_right("bob", "/a", Right.READ)
        for text in [
            "CREATE ROLE r",
            "ALTER ROLE ann WITH LOGIN = false",
            "GRANT bob TO ann",
            "GRANT ALL ON KEYSPACE k TO ann",
        ]:
            with pytest.raises(errors.Unauthorized, match=r"without TLS.*hypercell certs"):
                await runner.run(text)
        await runner.run("DROP ROLE bob")
        assert await read_policy(cluster.client.cluster) == Policy({"ann": {"/a": Right.READ}}, {})
