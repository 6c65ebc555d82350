"""An account's images. Each is a row, with its metadata, thumbnail and bytes in three access groups.

A TTL starts again when its cell is written again, which is too dear for 10 MB on every visit. So a temporary image
lives as long as its small metadata cell, which every visit writes. Its bytes have twice that TTL, and a visit writes
them only when they are old enough that they might not outlast the metadata.
"""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from examples.imagehost.database import Namespace
from examples.imagehost.uploads import Upload

REWRITE_AGE = 0.75  # of the lifetime; the last quarter allows for slow requests and for clocks that disagree


@dataclass(frozen=True)
class Image:
    id: str  # the upload's millisecond, so that rows sort by age, and then enough chance that it cannot be guessed
    title: str
    media_type: str
    width: int
    height: int
    size: int
    temporary: bool
    stored: float  # when the bytes were last written

    @property
    def uploaded(self) -> float:
        return int(self.id[:11], 16) / 1000

    def family(self, part: str) -> str:
        return f"temporary_{part}" if self.temporary else part

    def encode(self) -> bytes:
        return json.dumps(asdict(self)).encode()


class Images:
    def __init__(self, namespace: Namespace, lifetime: int, clock: Callable[[], float]) -> None:
        self.lifetime = lifetime
        self._namespace = namespace
        self._clock = clock

    def install(self) -> None:
        self._namespace.execute(f"""
            CREATE TABLE IF NOT EXISTS images (
              info, thumbnail, original,
              temporary_info TTL {self.lifetime},
              temporary_thumbnail TTL {2 * self.lifetime},
              temporary_original TTL {2 * self.lifetime},
              ACCESS GROUP metadata (info, temporary_info),
              ACCESS GROUP thumbnails (thumbnail, temporary_thumbnail) COMPRESSOR 'none',
              ACCESS GROUP originals (original) COMPRESSOR 'none',
              ACCESS GROUP temporary_originals (temporary_original) COMPRESSOR 'none'
            ) MAX_VERSIONS 1""")

    def new_id(self) -> str:
        return f"{int(self._clock() * 1000):011x}{secrets.token_hex(10)}"

    def add(self, id: str, upload: Upload, title: str, *, temporary: bool) -> bool:
        """Return False if the image is there already."""
        now = self._clock()
        image = Image(id, title, upload.media_type, upload.width, upload.height, len(upload.original), temporary, now)
        parts = {"info": image.encode(), "thumbnail": upload.thumbnail, "original": upload.original}
        return self._put_if(image, None, parts)

    def find(self, id: str) -> Image | None:
        return next(iter(self._metadata(row=id)), None)

    def newest(self, limit: int, before: str | None) -> list[Image]:
        return self._metadata(before=before, reverse=True, row_limit=limit)

    def read(self, image: Image, part: str) -> bytes:
        """Return the "original" or the "thumbnail"; nothing if the image has just gone."""
        return self._namespace.get("images", image.id, image.family(part))

    def renew(self, image: Image) -> None:
        """The write is conditional, or a visit could bring back an image that its owner has just deleted."""
        if not image.temporary:
            return
        now, parts = self._clock(), {"info": image.encode()}
        if now - image.stored > REWRITE_AGE * self.lifetime:
            parts = {part: self.read(image, part) for part in ("thumbnail", "original")}
            parts["info"] = replace(image, stored=now).encode()
        self._put_if(image, image.encode(), parts)

    def delete(self, image: Image) -> None:
        self._namespace.delete("images", image.id)

    def _put_if(self, image: Image, info: bytes | None, parts: dict[str, bytes]) -> bool:
        values = {image.family(part): value for part, value in parts.items()}
        return self._namespace.put_if("images", image.id, image.family("info"), info, values)

    def _metadata(self, *, row: str | None = None, before: str | None = None, **spec: object) -> list[Image]:
        cells = self._namespace.scan("images", row=row, before=before, columns=["info", "temporary_info"], **spec)
        return [Image(**json.loads(cell.value)) for cell in cells]
