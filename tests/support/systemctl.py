"""Stands in for systemd on a test machine: `systemctl enable --now | start | stop | kill | boot`.

It runs the installed units as they stand, with their users, environments and restarts, but not their sandboxes.
Each unit has a supervising process, and a log in /var/log/units. It imports only the standard library.
"""

import argparse
import fcntl
import os
import pwd
import re
import shlex
import signal
import subprocess
import time
import uuid
from pathlib import Path

FOLDERS = (Path("/etc/systemd/system"), Path("/lib/systemd/system"))
ENABLED, LOGS, RUN = Path("/var/lib/enabled-units"), Path("/var/log/units"), Path("/run/units")
DEATH = "systemctl: ended by itself"
POLL_SECONDS = 0.05


class Unit:
    def __init__(self, name):
        self._name = name
        template, at, instance = name.partition("@")
        file = next(path for folder in FOLDERS if (path := folder / f"{template}{at}.service").exists())
        specifiers = {"i": instance, "l": os.uname().nodename, "S": "/var/lib"}
        self._text = re.sub(r"%(\w)", lambda found: specifiers[found[1]], file.read_text().replace("\\\n", " "))
        self._pid, self._wanted, self._killed = (RUN / f"{name}.{kind}" for kind in ("pid", "wanted", "killed"))

    def start(self):
        """A unit that is still stopping starts when it has stopped."""
        if self._wanted.exists():
            return
        self._wanted.write_text(token := uuid.uuid4().hex)
        if os.fork() == 0:
            os.setsid()
            log = os.open(LOGS / f"{self._name}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            for source, target in [(os.open(os.devnull, os.O_RDONLY), 0), (log, 1), (log, 2)]:
                os.dup2(source, target)
            fcntl.flock(log, fcntl.LOCK_EX)
            self._supervise(lambda: self._wanted.exists() and self._wanted.read_text() == token)
            os._exit(0)

    def stop(self, number):
        self._wanted.unlink(missing_ok=True)
        while self._pid.exists():
            self.kill(number)
            number = 0
            time.sleep(POLL_SECONDS)

    def kill(self, number):
        if number == signal.SIGKILL:
            self._killed.touch()
        try:
            os.kill(int(self._pid.read_text()), number)
        except (FileNotFoundError, ProcessLookupError, ValueError):
            self._killed.unlink(missing_ok=True)

    def _supervise(self, is_wanted):
        user = pwd.getpwnam((self._values("User") or ["root"])[0])
        for name in self._values("StateDirectory"):
            Path("/var/lib", name).mkdir(0o700, exist_ok=True)
            os.chown(Path("/var/lib", name), user.pw_uid, user.pw_gid)
        while is_wanted():
            variables = self._environment() | {"HOME": user.pw_dir}
            for process in self._launch("ExecStartPre", variables, user):
                process.wait()
            for process in self._launch("ExecStart", variables, user):
                self._pid.write_text(str(process.pid))
                if not is_wanted():
                    process.terminate()
                status = process.wait()
                self._pid.unlink()
            if not self._killed.exists() and (is_wanted() or status not in (0, -signal.SIGTERM)):
                print(f"{DEATH}, with status {status}", flush=True)
            self._killed.unlink(missing_ok=True)
            for process in self._launch("ExecStopPost", variables, user):
                print(f"systemctl: ExecStopPost ended with status {process.wait()}", flush=True)
            is_clean = status == 0 and self._values("Restart") != ["always"]
            if is_wanted() and (is_clean or str(status) in self._values("RestartPreventExitStatus")):
                self._wanted.unlink()
            if is_wanted():
                time.sleep(float((self._values("RestartSec") or [0.1])[0]))

    def _launch(self, key, variables, user):
        for line in self._values(key):
            command = []
            for word in line.removeprefix("-").split():
                if re.fullmatch(r"\$\w+", word):
                    command += variables[word[1:]].split()
                else:
                    command.append(re.sub(r"\$\{(\w+)\}", lambda found: variables[found[1]], word))
            yield subprocess.Popen(
                command, env=variables, cwd="/", user=user.pw_uid, group=user.pw_gid, extra_groups=[]
            )

    def _environment(self):
        lines = self._values("Environment")
        for name in self._values("EnvironmentFile"):
            if (file := Path(name.removeprefix("-"))).exists() or not name.startswith("-"):
                lines += re.findall(r"(?m)^\w+=.*", file.read_text())
        assigned = {name: " ".join(shlex.split(value)) for name, _, value in (line.partition("=") for line in lines)}
        return {**os.environ, "INVOCATION_ID": uuid.uuid4().hex, **assigned}

    def _values(self, key):
        return re.findall(f"(?m)^{key}=(.*)", self._text)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("verb", choices=["boot", "daemon-reload", "enable", "kill", "start", "stop"])
    parser.add_argument("--now", action="store_true")
    parser.add_argument("--signal", type=int, default=signal.SIGTERM)
    parser.add_argument("names", nargs="*")
    options = parser.parse_intermixed_args()
    for folder in (ENABLED, LOGS, RUN):
        folder.mkdir(exist_ok=True)
    for name in os.listdir(ENABLED) if options.verb == "boot" else options.names:
        unit = Unit(name)
        if options.verb == "enable":
            (ENABLED / name).touch()
        if options.verb in ("stop", "kill"):
            getattr(unit, options.verb)(options.signal)
        elif options.verb != "enable" or options.now:
            unit.start()


if __name__ == "__main__":
    main()
