"""Tells from its first words whether a statement is CQL or HQL.

Inside a keyspace, a statement is CQL unless only HQL has it, as it has snapshots and LOAD DATA. Elsewhere it is HQL
unless only CQL has it, or it names a table as `keyspace.table`. No valid HQL is taken for CQL outside a keyspace.
"""

from __future__ import annotations

import re

from hypercell.model.limits import KIB

HEAD_BYTES = 4 * KIB  # what follows them does not count

_NAME = r"""(?:\w++|"[^"\\]*+"|'[^'\\]*+')"""
_QUALIFIED = rf"{_NAME}\s*+\."
# It stops at a comment, and at the colon before one of HQL's regexes, since either may hold any text.
_UP_TO_FROM = r"""(?:(?!from\b)\w++|[\s*,().\[\]{}<>+%]|:(?!\s*+/)|[-/](?![-/*])|"[^"\\]*+"|'[^'\\]*+')*+"""
_SHELLS_OWN = r"(?:help|quit|exit|print|clear|source|system|pause)\b|[?.\\]"
_ONLY_HQL = rf"""
    (?:use|show|get|exists|rename|restore|load|dump|increment|compact|rebuild|balance|stop|set|close|shutdown|status)\b
  | (?:create|drop)\s+(?:snapshot|namespace|database)\b
  | create\s+table\s+(?:if\s+not\s+exists\s+)?{_NAME}\s*+from\b
  | {_SHELLS_OWN}
"""
_ONLY_CQL = rf"""
    (?:begin|grant|revoke|list)\b
  | (?:create|alter|drop)\s+(?:keyspace|type|index|custom|materialized|role|user|function|aggregate|trigger)\b
  | (?:(?:create|alter|drop)\s+table(?:\s+if\s+(?:not\s+)?exists)?|insert\s+into|update
      |(?:truncate|desc|describe)(?:\s+table)?)\s+{_QUALIFIED}
  | (?:(?:explain\s+)?select|delete)\b{_UP_TO_FROM}from\s*+{_QUALIFIED}
"""
_is_only_hql, _is_only_cql = (
    re.compile(pattern.encode(), re.IGNORECASE | re.VERBOSE).match for pattern in (_ONLY_HQL, _ONLY_CQL)
)


def is_cql(text: bytes, in_keyspace: bool, start: int = 0) -> bool:
    """The statement's first word is at `start`."""
    if in_keyspace:
        return not _is_only_hql(text, start, start + HEAD_BYTES)
    return bool(_is_only_cql(text, start, start + HEAD_BYTES))
