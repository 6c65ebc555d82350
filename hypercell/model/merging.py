"""Whether two neighbouring ranges can become one with no change to any answer. The master and the owner both ask."""

from __future__ import annotations

from hypercell.model.ranges import Origin, RangeRecord, Rule
from hypercell.model.schema import Schema
from hypercell.model.units import SECOND
from hypercell_idl.rangeserver import Credit

MAX_ORIGINS = 64  # in a range's record


def obstacle(left: RangeRecord, right: RangeRecord, schema: Schema, now: int, credits: tuple[Credit, ...]) -> str:
    """Return why they cannot be merged now, or "" if they can."""
    if left.end != right.start:
        return "they are not neighbours"
    if not left.generation == right.generation == schema.generation:
        return "their table is being altered"
    for record in (left, right):
        if record.pins:
            return "a snapshot waits for a flush"
        if record.change_files:
            return "they still keep changes"
        if record.spoiled_views:
            return "a view has to be built anew after a repair or a restamp"
        if record.views and any(record.views.builds.values()):
            return "a view is being built"
        if record.views and record.views.swept:
            return "a large deletion is being applied to their views"
    if schema.feed_seconds and left.restamps != right.restamps:
        return "only one has been restamped, and cursors must go on telling them apart"
    if schema.feed_seconds and origins_after_merge(left, right, schema, now) is None:
        return "consumers of their feed may not have passed their last merge"
    if schema.typed and not all(have_one_history(left, right, schema, group.name) for group in schema.groups):
        # Once every tombstone from before the last ALTER has lapsed, it no longer matters when that took effect.
        rules = [rule for record in (left, right) for history in record.rules.values() for rule in history]
        longest = max(seconds for _, _, seconds in rules) + 2 + sum(extra // SECOND + 1 for _, _, extra in credits)
        if now < max(since for since, _, _ in rules) + longest * SECOND:
            return "a change of gc_grace_seconds reached them in different seconds"
    return ""


def have_one_history(left: RangeRecord, right: RangeRecord, schema: Schema, group: str) -> bool:
    """Whether one history of ALTERs serves the files of both in an access group. It does if only one has files there.

    Each range gives an ALTER a revision of its own. The first rule holds from the start, whatever its revision.
    """
    if not (left.files.get(group) and right.files.get(group)):
        return True
    families = {family.id for each in schema.groups if each.name == group for family in each.families}
    unit = SECOND if schema.typed else 1

    def effect(record: RangeRecord) -> dict[int, list[Rule]]:
        return {
            family: [(since // unit if at else 0, versions, ttl) for at, (since, versions, ttl) in enumerate(history)]
            for family, history in record.rules.items()
            if family in families
        }

    return effect(left) == effect(right)


def origins_after_merge(left: RangeRecord, right: RangeRecord, schema: Schema, now: int) -> tuple[Origin, ...] | None:
    """Return what the merged range has to remember for the cursors of its feed, or None if that is too much.

    The origins of an earlier merge may be forgotten once consumers have had the feed's retention to pass it.
    """

    def origins_of(record: RangeRecord, merged_after: int) -> list[Origin]:
        assert record.feed, "the table has a feed"
        if record.merged and record.merged.at > merged_after and (origins := record.origins(record.start, record.end)):
            return origins
        return [Origin(record.start, record.end, record.feed.since)]

    for merged_after in (0, now - schema.feed_seconds * SECOND):
        if len(origins := (*origins_of(left, merged_after), *origins_of(right, merged_after))) <= MAX_ORIGINS:
            return origins
    return None
