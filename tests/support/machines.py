"""Test machines: test hosts that also have a host name, processes and a disk of their own.

A machine sees this one's programs. What it writes goes to its disk, a folder that is laid over /etc and bound to the
other places that an installation changes. All its processes end with its first one, which ends with this process.
"""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.tools import CHECKOUT, TOOLS

INSTALLED = {"hypercell": Path(sys.prefix), "zookeeper": (TOOLS / "zookeeper").resolve()}  # in /opt
COMMAND_SECONDS = 600
# JVMs start with far less CPU time this way.
VARIABLES = {
    "PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "JAVA_TOOL_OPTIONS": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData",
    "AWS_EC2_METADATA_DISABLED": "true",
}
BOOT = """
disk=$1 && hostname "$2" && shift 2
lay_over() {
    mkdir -p "$disk/changes$1" "$disk/work$1"
    mount -t overlay overlay -o "lowerdir=$1,upperdir=$disk/changes$1,workdir=$disk/work$1" "$1"
}
own() { mkdir -p "$disk$1" "$1" && chown --reference="$1" "$disk$1" && mount --bind "$disk$1" "$1"; }
for folder in /etc /opt /var/lib /var/log "$@"; do lay_over "$folder"; done
for folder in /srv /usr/local/bin /var/lib/ceph/mon /var/lib/ceph/osd /var/log/units; do own "$folder"; done
mount -t tmpfs tmpfs /run
install -d -o ceph /run/ceph
echo booted
exec env --ignore-signal=CHLD cat
"""


class Machine:
    def __init__(self, network, name, directory):
        self.name, self.host = name, network[name]
        self.logs = directory / "logs" / name  # they outlast its disks
        self._network = network
        self._directory = directory
        self._disk = directory / name
        self._unplugged = contextlib.ExitStack()
        self._first = None

    def boot(self):
        """Start it with the units that are enabled on its disk, or else with a new disk."""
        if not self._disk.exists():
            self._make_disk()
        namespaces = ["unshare", "--mount", "--uts", "--pid", "--kill-child", "--mount-proc"]
        command = [*namespaces, "sh", "-ec", BOOT, "boot", self._disk, self.name, *_closed_folders()]
        self._first = subprocess.Popen(
            self.host.enter(*command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        assert self._first.stdout.readline(), f"{self.name} did not boot"
        self._unplugged.close()
        self.run("systemctl boot")

    def power_off(self):
        """Its peers hear nothing more, not even that its connections have closed."""
        if self._first:
            others = [name for name in self._network.hosts if name != self.name]
            links = [*itertools.product([self.name], others), *itertools.product(others, [self.name])]
            self._unplugged.enter_context(self._network.cut(links))
            self._first.communicate()
            self._first = None

    def destroy(self):
        self.power_off()
        shutil.rmtree(self._disk, ignore_errors=True)

    def close(self):
        self.destroy()
        self._unplugged.close()

    def run(self, script):
        """Run shell commands as root in the checkout, and return what they print."""
        spaces = f"/proc/{self._first.pid}/ns"
        inside = [f"--{kind}={spaces}/{file}" for kind, file in [("mount", "mnt"), ("pid", "pid_for_children")]]
        command = ["nsenter", *inside, f"--uts={spaces}/uts", f"--net={spaces}/net", "env", f"--chdir={CHECKOUT}"]
        done = subprocess.run(
            [*command, "bash", "-ec", script],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env=VARIABLES,
            timeout=COMMAND_SECONDS,
        )
        assert done.returncode == 0, f"on {self.name}: {script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def file(self, path):
        """Return where this process finds one of its files."""
        return Path(f"/proc/{self._first.pid}/root{path}")

    def _make_disk(self):
        programs = self._disk / "usr/local/bin"
        for folder in (programs, self.logs, self._disk / "changes/opt", self._disk / "var/log"):
            folder.mkdir(parents=True, exist_ok=True)
        (self._disk / "var/log/units").symlink_to(self.logs)
        for name, folder in INSTALLED.items():
            (self._disk / "changes/opt" / name).symlink_to(folder)
        stand_ins = {
            "systemctl": f'exec /usr/bin/python3 -IS {CHECKOUT}/tests/support/systemctl.py "$@"',
            "scp": f'cp "$1" "{self._directory}/${{2%%:*}}${{2#*:}}" "$3"',  # scp OPTIONS MACHINE:PATH PATH
        }
        for name, line in stand_ins.items():
            (programs / name).write_text(f"#!/bin/sh\n{line}\n")
            (programs / name).chmod(0o755)


def _closed_folders():
    """Return the folders, such as /root, that keep other users from their programs. An overlay opens them."""
    needed = [Path(sys.executable).resolve(), CHECKOUT / "hypercell", *INSTALLED.values()]
    return sorted({folder for path in needed for folder in path.parents if not folder.stat().st_mode & os.X_OK})
