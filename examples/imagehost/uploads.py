"""Decides whether some bytes are an image, and makes its thumbnail. What a browser says of them is ignored."""

from __future__ import annotations

import contextlib
import io
import threading
from dataclasses import dataclass

from PIL import ExifTags, Image

from examples.imagehost.refusal import Refusal

FORMATS = {"JPEG": "image/jpeg", "PNG": "image/png", "GIF": "image/gif", "WEBP": "image/webp"}  # SVG can hold scripts
MAX_UPLOAD_BYTES = 16 * 2**20
MAX_PIXELS = 30_000_000  # a small file can claim a huge picture
THUMBNAIL_SIZE = (480, 480)
TURNS = {  # that set each EXIF orientation upright; ImageOps.exif_transpose fails if any other tag is malformed
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = (5, 6, 7, 8)

_decoders = threading.BoundedSemaphore(2)  # each may take a few hundred megabytes


@dataclass(frozen=True)
class Upload:
    original: bytes
    thumbnail: bytes  # a JPEG
    media_type: str
    width: int
    height: int


def examine(data: bytes) -> Upload:
    try:
        with _decoders, Image.open(io.BytesIO(data), formats=[*FORMATS]) as picture:
            width, height = picture.size
            if width * height > MAX_PIXELS:
                raise Image.DecompressionBombError
            orientation = _orientation(picture)
            if orientation in SIDEWAYS:
                width, height = height, width
            media_type = FORMATS.get(str(picture.format), FORMATS["JPEG"])  # a camera's MPO is a JPEG and more
            return Upload(data, _thumbnail(picture, orientation), media_type, width, height)
    except Image.DecompressionBombError:
        raise Refusal(f"An image may have at most {MAX_PIXELS // 10**6} megapixels.") from None
    except Exception as error:  # a decoder that is given hostile bytes can raise nearly anything
        raise Refusal("That is not a JPEG, PNG, GIF or WebP image, or it is damaged.") from error


def _orientation(picture: Image.Image) -> int:
    """Match what Chromium shows: it ignores a WebP's EXIF data, and any that it cannot read."""
    if picture.format != "WEBP":
        with contextlib.suppress(Exception):
            (exif := Image.Exif()).load(picture.info["exif"])
            return int(exif[ExifTags.Base.Orientation])
    return 1


def _thumbnail(picture: Image.Image, orientation: int) -> bytes:
    if picture.mode == "I;16":  # converting 16-bit grey clips it to white, so scale it first
        picture = picture.point(lambda grey: grey / 256).convert("L")
        if "transparency" in picture.info:
            picture.info["transparency"] //= 256
    picture.thumbnail(THUMBNAIL_SIZE)
    small = (picture.transpose(TURNS[orientation]) if orientation in TURNS else picture).convert("RGBA")
    flat = Image.alpha_composite(Image.new("RGBA", small.size, "white"), small).convert("RGB")
    flat.save(encoded := io.BytesIO(), "JPEG", quality=80)
    return encoded.getvalue()
