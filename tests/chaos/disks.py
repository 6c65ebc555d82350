"""Small disks that can be filled: tmpfs mounts that only the cluster's processes see."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import time
from pathlib import Path

MEGABYTES = {"storage": 128, "hyperspace": 32, "rival": 32}
TOP_UP_SECONDS = 0.05  # the cluster frees room by deleting files


class Disks:
    """A context manager. The mounts are in a private namespace, which ends with the last process in it."""

    def __init__(self, directory):
        self._directory = directory
        self.turns = {name: asyncio.Lock() for name in MEGABYTES}  # held while a disk is full, or must not be

    def __enter__(self):
        self._holder = subprocess.Popen(
            ["unshare", "--mount", "--propagation=private", "sh", "-c", "echo; read _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._holder.stdout.readline(), "cannot make a mount namespace"
        for name, size in MEGABYTES.items():
            (self._directory / name).mkdir()
            mount = ["mount", "-t", "tmpfs", "-o", f"size={size}m", name, self._directory / name]
            subprocess.run(self.command(*mount), check=True)
        return self

    def __exit__(self, *_):
        self._holder.communicate()

    def command(self, *command):
        return ["nsenter", f"--mount=/proc/{self._holder.pid}/ns/mnt", *command]

    def data(self, name):
        """The folder for the cluster's data, as its processes know it."""
        return self._directory / name / "data"

    def files(self, name):
        root = self._from_outside(self.data(name))
        return {os.path.relpath(f"{folder}/{file}", root) for folder, _, files in os.walk(root) for file in files}

    def read(self, name):
        """Return the contents of each file, by path."""
        return {path: (self._from_outside(self.data(name)) / path).read_bytes() for path in self.files(name)}

    def replace(self, name, contents):
        root = self._from_outside(self.data(name))
        if root.exists():
            shutil.rmtree(root)
        root.mkdir(mode=0o700)
        for path, data in contents.items():
            (root / path).write_bytes(data)

    async def keep_full(self, name, seconds):
        ballast = self._from_outside(self._directory / name / "ballast")
        with ballast.open("wb") as file:
            ballast.unlink()
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                disk = os.fstatvfs(file.fileno())
                if free := disk.f_bavail * disk.f_frsize:
                    with contextlib.suppress(OSError):  # someone was quicker
                        await asyncio.to_thread(os.posix_fallocate, file.fileno(), file.seek(0, os.SEEK_END), free)
                await asyncio.sleep(TOP_UP_SECONDS)

    def _from_outside(self, path):
        return Path(f"/proc/{self._holder.pid}/root{path}")
