"""What the DFS broker, backups, loads and exports all need of an S3 client. It needs the extra `s3`."""

from __future__ import annotations

import contextlib
import logging
import os
from pathlib import Path
from typing import Any

from aiobotocore.credentials import AioCredentials
from aiobotocore.session import AioSession

_FILE_PROVIDERS = {"shared-credentials-file", "config-file", "assume-role"}  # the last may sign with keys from a file

logger = logging.getLogger(__name__)


class S3Session(AioSession):  # type: ignore[misc]
    """Unlike botocore's own, it notices renewed keys in a file, and sends only the checksums that every store knows."""

    def __init__(self, profile: str | None = None) -> None:
        super().__init__(profile=profile)
        for option in ("request_checksum_calculation", "response_checksum_validation"):
            if f"AWS_{option.upper()}" not in os.environ:
                self.set_config_variable(option, "when_required")

    def __repr__(self) -> str:
        """fsspec reuses a file system, with its connections, if its arguments print the same."""
        return f"S3Session({self.profile!r})"

    async def get_credentials(self) -> Any:
        paths = [os.path.expandvars(self.get_config_variable(name)) for name in ("credentials_file", "config_file")]
        contents = _contents(paths)  # first, so that no change during the next call is missed
        found = await super().get_credentials()
        return _FileKeys(found, self.profile, paths, contents) if found and found.method in _FILE_PROVIDERS else found


class _FileKeys(AioCredentials):  # type: ignore[misc]
    """Looks at the files before each request is signed."""

    def __init__(self, keys: Any, profile: str | None, paths: list[str], contents: list[bytes]) -> None:
        super().__init__("", "", method=keys.method)
        self._keys, self._profile, self._paths, self._contents = keys, profile, paths, contents

    async def get_frozen_credentials(self) -> Any:
        if (contents := _contents(self._paths)) != self._contents:
            self._contents = contents
            await self._reload()
        return await self._keys.get_frozen_credentials()

    async def _reload(self) -> None:
        """A file that is missing or half written leaves the old keys in use, and never leads to another source."""
        try:
            provider = AioSession(profile=self._profile).get_component("credential_provider").get_provider(self.method)
            self._keys = await provider.load() or self._keys
        except Exception as error:  # its text may quote the file
            logger.warning("keeping the old S3 keys: %s in %s", type(error).__name__, " or ".join(self._paths))


def _contents(paths: list[str]) -> list[bytes]:
    contents = []
    for path in paths:
        with contextlib.suppress(OSError):
            contents.append(Path(os.path.expanduser(path)).read_bytes())
    return contents
