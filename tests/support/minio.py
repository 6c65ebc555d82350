"""A real MinIO server on loopback, with one bucket. `python -m tests.support.minio` runs one by hand."""

import os
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from hypercell.supervisor.ports import reserve
from tests.support.tools import find_program, run_by_hand
from tests.support.waiting import eventually

BUCKET = "hypercell"
USER, PASSWORD = "hypercell", "only-for-tests"


class Minio:
    """A context manager. A process reaches `url` once `env` is added to its environment."""

    url = f"s3://{BUCKET}"

    def __init__(self, dir):
        self.dir = Path(dir)

    def __enter__(self):
        pytest.importorskip("s3fs", reason="the extra `s3` is not installed")
        program = find_program("minio")
        (self.dir / "data" / BUCKET).mkdir(parents=True, exist_ok=True)
        settings = {"ROOT_USER": USER, "ROOT_PASSWORD": PASSWORD, "BROWSER": "off", "UPDATE": "off"}
        env = {**os.environ, **{f"MINIO_{key}": value for key, value in settings.items()}}
        with reserve() as self.address, open(self.dir / "minio.log", "ab") as log:
            command = [program, "server", "--quiet", "--address", self.address, "--certs-dir", "certs", "data"]
            self.process = subprocess.Popen(command, cwd=self.dir, env=env, stdout=log, stderr=log)
            try:
                eventually(self._is_ready)
            except BaseException:
                self.__exit__()
                raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def env(self):
        return {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def _is_ready(self):
        assert self.process.poll() is None, (self.dir / "minio.log").read_text()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), direct.open(f"http://{self.address}/minio/health/cluster", timeout=5):
            return True
        return False


if __name__ == "__main__":
    run_by_hand(Minio)
