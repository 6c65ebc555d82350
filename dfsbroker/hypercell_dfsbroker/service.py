"""The DFS broker as a service."""

from __future__ import annotations

import argparse
import resource
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from functools import partial

from fsspec.core import split_protocol

from hypercell.model.errors import Code, HypercellError
from hypercell.runtime.directories import refuse_mistyped_url
from hypercell.runtime.settings import Settings
from hypercell.service.options import ServiceOptions
from hypercell_dfsbroker.backend import Backend
from hypercell_dfsbroker.local.backend import LocalBackend
from hypercell_dfsbroker.local.disk import Disk
from hypercell_dfsbroker.local.logs import MAX_OPEN_SEGMENTS
from hypercell_dfsbroker.server import MAX_CONNECTIONS, BrokerServer

WANTED_DESCRIPTORS = 4 * MAX_CONNECTIONS + MAX_OPEN_SEGMENTS  # a socket, an unfinished file, and two for a call


@dataclass(frozen=True)
class DfsBrokerOptions(ServiceOptions):
    dfs: str

    @classmethod
    def declare(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--dfs", metavar="URL", required=True, help="the storage: a directory or a URL")


@asynccontextmanager
async def serve(options: DfsBrokerOptions) -> AsyncIterator[str]:
    _raise_descriptor_limit()
    backend = open_backend(options.dfs, options.settings)
    listen = partial(BrokerServer, credentials=options.credentials, capacity=options.settings.memory_in_flight)
    describe = partial(options.describe, "dfsbroker")
    with closing(backend), closing(listen(backend, options.listen, describe=describe)) as server:
        yield server.address


def open_backend(url: str, settings: Settings) -> Backend:
    refuse_mistyped_url(url)
    scheme, path = split_protocol(url)
    if scheme in ("s3", "hdfs"):
        return _open_remote(scheme, url, settings)
    if scheme not in (None, "file"):
        raise HypercellError(
            Code.BAD_CONFIGURATION, f"{scheme}:// storage is not supported; --dfs takes a folder, s3:// or hdfs://"
        )
    if not path or (scheme and not path.startswith("/")):
        raise HypercellError(Code.BAD_CONFIGURATION, f"--dfs takes a folder or file:///absolute/path, not '{url}'")
    try:
        return LocalBackend(Disk(url))
    except OSError as error:
        raise HypercellError(Code.BAD_CONFIGURATION, f"cannot use '{url}' as a storage folder: {error}") from error


def _open_remote(scheme: str, url: str, settings: Settings) -> Backend:
    """Each scheme's libraries come with the extra of its name."""
    try:
        if scheme == "s3":
            from hypercell_dfsbroker.s3.backend import S3Backend

            return S3Backend(url, settings)
        from hypercell_dfsbroker.hdfs.backend import HdfsBackend

        return HdfsBackend(url)
    except ModuleNotFoundError as error:
        raise HypercellError(
            Code.BAD_CONFIGURATION,
            f"{scheme}:// storage needs the extra '{scheme}' ({error}); "
            f"in Hypercell's source folder, run: {sys.executable} -m pip install '.[{scheme}]'",
        ) from error
    except HypercellError as error:
        raise HypercellError(Code.BAD_CONFIGURATION, f"cannot use '{url}' as storage: {error.cause}") from error


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < WANTED_DESCRIPTORS:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(WANTED_DESCRIPTORS, hard), hard))
