"""The time zones that a timestamp's text may end with."""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

_OFFSET = re.compile(r"(?:UTC|GMT|UT)?([+-])([0-9]{2})(?::?([0-5][0-9])(?::([0-5][0-9]))?)?")
_REGION = re.compile(r"[A-Za-z][A-Za-z0-9_+-]{0,30}(?:/[A-Za-z0-9_+-]{1,30}){0,2}")
_UNIVERSAL = {"", "Z", "UT", "UTC", "GMT", "Coordinated Universal Time", "Greenwich Mean Time"}
# As in Java, a name stands for its region, whose rules then say whether it is summer: PST in July is PDT.
_NAMES = {
    "America/New_York": "EST, EDT, Eastern Standard Time, Eastern Daylight Time",
    "America/Chicago": "CST, CDT, Central Standard Time, Central Daylight Time",
    "America/Denver": "MST, MDT, Mountain Standard Time, Mountain Daylight Time",
    "America/Los_Angeles": "PST, PDT, Pacific Standard Time, Pacific Daylight Time",
    "America/Anchorage": "AKST, AKDT",
    "Pacific/Honolulu": "HST",
    "Europe/Paris": "CET, CEST, Central European Standard Time, Central European Summer Time",
    "Europe/Bucharest": "EET, EEST, Eastern European Standard Time, Eastern European Summer Time",
    "Europe/Moscow": "MSK",
    "Asia/Tokyo": "JST, Japan Standard Time",
    "Asia/Seoul": "KST",
    "Australia/Sydney": "AEST, AEDT",
    "Pacific/Auckland": "NZST, NZDT",
}
_REGIONS = {name: region for region, names in _NAMES.items() for name in names.split(", ")}
_EPOCH = datetime(1970, 1, 1)


def offset_seconds(zone: str, local_seconds: int) -> int:
    """Return how far the zone is ahead of UTC at this local time. Raise ValueError if the zone is unknown."""
    if zone in _UNIVERSAL:
        return 0
    if match := _OFFSET.fullmatch(zone):
        seconds = int(match[2]) * 3600 + int(match[3] or 0) * 60 + int(match[4] or 0)
        if seconds <= 18 * 3600:
            return -seconds if match[1] == "-" else seconds
    elif _REGION.fullmatch(region := _REGIONS.get(zone, zone)):
        try:
            offset = ZoneInfo(region).utcoffset(_EPOCH + timedelta(seconds=local_seconds))
        except (KeyError, OSError, OverflowError) as error:
            raise ValueError(zone) from error
        return int(offset.total_seconds()) if offset else 0
    raise ValueError(zone)
