"""Tries a bucket at start, since stores that speak S3 differ in what they promise."""

from __future__ import annotations

import secrets
from contextlib import suppress
from typing import Any

from hypercell.model.errors import Code, HypercellError, Unavailable, ignoring
from hypercell.storage.interface import PROBES
from hypercell_dfsbroker.s3.bucket import Bucket


def require_suitable(bucket: Bucket) -> None:
    """Refuse a bucket that cannot fence, that would delete live data, or that would keep deleted data for ever."""
    key = f"{PROBES}/{secrets.token_hex(16)}"
    written = bucket.request("put_object", key, Body=b"first")
    try:
        _require_conditions(bucket, key, written["ETag"])
    except HypercellError:
        with suppress(HypercellError):
            bucket.request("delete_object", key)
        raise
    deleted = bucket.request("delete_object", key)
    bucket.delete([key])  # some stores lack DeleteObjects
    if "Expiration" in written:
        raise _unsuitable(
            f"a lifecycle rule would delete live data ({written['Expiration']}); remove it, or use a prefix outside it"
        )
    if deleted.get("DeleteMarker") and written.get("VersionId", "null") != "null":  # "null" while it is suspended
        _require_expiry_of_old_versions(bucket)


def _require_conditions(bucket: Bucket, key: str, etag: str) -> None:
    try:
        _learn_etag_form(bucket, key, etag)
    except Unavailable:
        raise
    except HypercellError as error:
        raise _unsuitable(f"the store refuses a conditional write (If-Match): {error.cause}") from error
    consequence = "create-if-absent (If-None-Match: *), so a deposed server could not be fenced out"
    try:
        is_ignored = bucket.create(key, b"other")
    except Unavailable:
        raise
    except HypercellError as error:
        raise _unsuitable(f"the store refuses {consequence}: {error.cause}") from error
    if is_ignored:
        raise _unsuitable(f"the store ignores {consequence}")


def _learn_etag_form(bucket: Bucket, key: str, etag: str) -> None:
    with ignoring(Code.ALREADY_EXISTS):
        bucket.replace("put_object", key, etag, Body=b"first")
        return
    bucket.quotes_etags = False
    bucket.replace("put_object", key, etag, Body=b"first")


def _require_expiry_of_old_versions(bucket: Bucket) -> None:
    try:
        if any(_expires_old_versions(rule, bucket.prefix) for rule in bucket.lifecycle_rules()):
            return
        unknown = ""
    except Unavailable:
        raise
    except HypercellError as error:
        unknown = f", and allow GetLifecycleConfiguration ({error.cause})"
    raise _unsuitable(
        "the bucket has versioning on, so it would keep every commit and every deleted file for ever; suspend "
        f"versioning, or add a lifecycle rule with NoncurrentVersionExpiration and ExpiredObjectDeleteMarker{unknown}"
    )


def _expires_old_versions(rule: dict[str, Any], prefix: str) -> bool:
    """Whether it does so for every object below the prefix. One that picks by tag or size does not."""
    scope = rule.get("Filter", {"Prefix": rule.get("Prefix", "")})
    expiry = rule.get("NoncurrentVersionExpiration", {})
    covers = scope.keys() <= {"Prefix"} and prefix.startswith(scope.get("Prefix", ""))
    return rule["Status"] == "Enabled" and covers and bool(expiry) and not expiry.get("NewerNoncurrentVersions")


def _unsuitable(cause: str) -> HypercellError:
    return HypercellError(Code.BAD_CONFIGURATION, cause)
