"""What the commands refuse, and `serve`."""

import json
import signal
import socket
import subprocess

import pytest

from hypercell import cli
from hypercell.catalog.hosts import split_hosts
from hypercell.cluster_dir.pidfile import living
from hypercell.cluster_dir.state import hyperspace_of
from hypercell.model.errors import Code, HypercellError
from hypercell.service.roles import PURPOSES
from hypercell.supervisor.ports import reserve
from tests.support.cluster import HYPERCELL, hypercell
from tests.support.waiting import PATIENCE


def refusal(*arguments):
    result = hypercell(*arguments)
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    return result.stderr


def up_refusal(directory, *options):
    message = refusal("up", "--dir", directory, "--thrift-port", "0", *options)
    assert living(directory) == []
    return message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "range.splitsize=1"], "did you mean 'range.split_size'"),
        (["--set", "session.timeout"], "--set takes KEY=VALUE"),
        (["--set", "session.timeout=soon"], "must be a number"),
        (["--range-servers", "0"], "from 1 to"),
        (["--thrift-port", "70000"], "from 0 to 65535"),
        (["--dfs", "s3:/bucket/prefix"], "write 's3://bucket/prefix'"),
    ],
)
def test_bad_options_are_refused_before_anything_is_made(tmp_path, options, message):
    assert message in up_refusal(tmp_path / "data", *options)
    assert not (tmp_path / "data").exists()


def test_a_backup_url_that_lacks_a_slash_is_not_taken_for_a_folder(tmp_path):
    assert "write 's3://bucket/x'" in refusal("backup", "--dir", tmp_path, "s3:/bucket/x")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("changes t --cursor-file .", r"--cursor-file \S+ is a directory"),
        ("revoke certs/ann.pem", "NAMESPACE or --all; .*hypercell revoke-cert FILE"),
        ("revoke ann certs/ann.pem", "hypercell revoke-cert FILE"),
        ("revoke ann", "NAMESPACE or --all$"),
        ("revoke-cert ann", "no file ann; .*hypercell revoke USER NAMESPACE"),
        ("revoke-cert ann /shop", "one certificate's file; .*hypercell revoke USER NAMESPACE"),
    ],
)
def test_a_slip_is_named_with_what_works(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["hypercell", *words.split(), "--dir", str(tmp_path)])
    with pytest.raises(SystemExit, match=message):
        cli.main()


@pytest.mark.parametrize(("url", "plain"), [("http://h:1/", "h:1"), ("zk://a:1,zk://b:1/root", "a:1,b:1/root")])
def test_a_url_for_hyperspace_is_refused_with_the_form_that_works(url, plain):
    with pytest.raises(HypercellError, match=f"not a URL; write '{plain}'"):
        split_hosts(url)


def test_a_file_is_not_a_directory(tmp_path):
    (tmp_path / "file").touch()
    assert "is not a directory" in up_refusal(tmp_path / "file")


@pytest.mark.parametrize(("user", "flag"), [("Thrift", "--thrift-port"), ("CQL", "--cql-port")])
def test_a_taken_port_is_named(tmp_path, user, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot use port {port} for {user}" in up_refusal(tmp_path, flag, port)


def test_two_services_cannot_have_one_port(tmp_path):
    message = up_refusal(tmp_path, "--cql-port", 9, "--monitor-port", 9)
    assert "CQL and the monitor cannot both use port 9" in message


@pytest.mark.parametrize("mode", [[], ["--detach"]])
def test_a_service_that_cannot_start_fails_up_with_its_own_words(tmp_path, mode):
    (tmp_path / "hyperspace").mkdir()
    (tmp_path / "hyperspace" / "journal").write_text("not a journal")
    assert f"{tmp_path}/hyperspace/journal is damaged" in up_refusal(tmp_path, *mode)


def test_an_unknown_kind_of_storage_fails_up(tmp_path):
    assert "nonesuch" in up_refusal(tmp_path, "--detach", "--dfs", "nonesuch://bucket")


def test_a_directory_of_a_newer_release_is_refused(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "cluster.json").write_text('{"version": 2}')
    assert "format version 2" in up_refusal(tmp_path)
    assert "format version 2" in refusal("status", "--dir", tmp_path)


def test_the_state_of_version_1_is_read(tmp_path):
    rs1 = {"role": "rangeserver", "name": "rs1", "address": "127.0.0.1:2"}
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "cluster.json").write_text(json.dumps({"version": 1, "hyperspace": "h:1", "processes": [rs1]}))
    status = json.loads(hypercell("status", "--dir", tmp_path, "--json").stdout)
    assert status == {"processes": [{**rs1, "pid": None, "active": True, "version": None}]}


def test_a_directory_without_a_cluster(tmp_path):
    assert "no cluster has been started" in refusal("status", "--dir", tmp_path)
    assert hypercell("down", "--dir", tmp_path).returncode == 0
    with pytest.raises(HypercellError, match="no cluster is running") as error:
        hyperspace_of(tmp_path)
    assert error.value.code is Code.CONNECT_ERROR_HYPERSPACE


@pytest.mark.parametrize("role", PURPOSES)
def test_each_role_has_its_own_help(role):
    text = hypercell("serve", role, "--help").stdout
    assert f"hypercell serve {role}" in text
    assert ("--dfs-broker" in text) == (role in ("master", "rangeserver"))


def test_listening_beyond_loopback_needs_insecure(tmp_path):
    # The directory cannot be made, so that even a broken guard would not get as far as listening.
    (tmp_path / "file").touch()
    command = ["serve", "hyperspace", "--dir", tmp_path / "file", "--listen", "0.0.0.0:0"]
    assert "add --insecure" in refusal(*command)
    assert "File exists" in refusal(*command, "--insecure")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_service_that_still_waits_for_its_peers_stops_on_a_signal(number):
    with socket.create_server(("127.0.0.1", 0)) as mute, reserve() as absent:
        mute.settimeout(PATIENCE)
        peer = f"127.0.0.1:{mute.getsockname()[1]}"
        options = ["--listen", absent, "--hyperspace", peer, "--dfs-broker", peer]
        with subprocess.Popen([HYPERCELL, "serve", "rangeserver", *options]) as service:
            try:
                with mute.accept()[0]:
                    service.send_signal(number)
                    assert service.wait(PATIENCE) == 0
            finally:
                service.kill()


def test_a_reserved_port_is_kept_for_a_server_that_names_it():
    with reserve() as address:
        port = int(address.rpartition(":")[2])
        with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
            stranger.bind(("127.0.0.1", port))
        with socket.create_server(("127.0.0.1", port)), socket.create_connection(("127.0.0.1", port)) as client:
            assert client.getpeername()[1] == port
