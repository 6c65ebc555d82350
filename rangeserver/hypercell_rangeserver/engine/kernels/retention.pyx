"""When a version expires under TTL or is displaced under MAX_VERSIONS, given their history of ALTERs."""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

from hypercell.model.kernels.buffer cimport extend, release


@cython.final
cdef class Retention:
    """The rules that each live family has had: {family id: [(since, max versions, TTL in seconds), ...]}."""

    def __cinit__(self, dict history not None, tuple credits=()):
        cdef size_t size = sum(map(len, history.values())) * sizeof(Rule) + len(history) * len(credits) * sizeof(Credit)
        cdef Rule* rule = <Rule*>extend(&self.storage, size)
        cdef Rule* first
        for family, rules in history.items():
            if not (1 <= family <= 255 and rules):
                raise ValueError(f"family {family} has no rules")
            for since, until, extra in credits:
                (<Credit*>rule)[0] = Credit(since, until, extra)
                rule = <Rule*>(<Credit*>rule + 1)
            first = rule
            for since, max_versions, ttl in rules:
                rule[0] = Rule(since, max_versions, ttl * 10**9 if ttl * 10**9 < INT64_MAX else 0)
                rule += 1
            first.since = INT64_MIN
            self.families[<int>family] = Rules(first, len(rules), len(credits))

    def __dealloc__(self):
        release(&self.storage)


cdef int64_t expiry(Rules rules, int64_t timestamp, int64_t written) noexcept nogil:
    """Return the first moment, from `written` on, at which `timestamp < moment - ttl`; INT64_MAX for never.

    At the moment of an ALTER both rules hold, so raising a TTL brings nothing back.
    """
    cdef const Rule* rule
    cdef int64_t moment
    cdef int number
    if rules.credits:
        timestamp = credited(rules, timestamp)
    for number in range(rules.count):
        rule = rules.first + number
        if rule.ttl and timestamp < INT64_MAX - rule.ttl:
            moment = max(timestamp + rule.ttl + 1, rule.since, written)
            if number + 1 == rules.count or moment <= rule[1].since:
                return moment
    return INT64_MAX


cdef int64_t credited(Rules rules, int64_t timestamp) noexcept nogil:
    """Return the timestamp, adjusted by clock credits, that expiry uses. The mapping is monotonic."""
    cdef const Credit* credit = <const Credit*>rules.first
    cdef int64_t latest = timestamp
    for _ in range(rules.credits):
        credit -= 1
        if timestamp > credit.since:
            latest = max(latest, min(timestamp, credit.until, INT64_MAX - credit.extra) + credit.extra)
    return latest


cdef int start_timeline(Timeline* timeline, Rules rules) except -1 nogil:
    """Begin to count, for each moment, how many versions of one column were alive."""
    cdef int number
    timeline.spans.size = timeline.finger = 0
    cdef Span* spans = <Span*>extend(&timeline.spans, rules.count * sizeof(Span))
    for number in range(rules.count):
        spans[number] = Span(rules.first[number].since, rules.first[number].max_versions, 0, number - 1, number + 1)
    spans[rules.count - 1].after = -1
    return 0


cdef int admit(Timeline* timeline, int64_t written, int64_t* gone) except -1 nogil:
    """Count a version that ranks after all those so far, and would live from `written` until `gone`.

    Lower `gone` to the first moment at which higher-ranked versions fill MAX_VERSIONS.
    """
    cdef Span* spans = <Span*>timeline.spans.data
    cdef int at = locate(timeline, written), last
    while at >= 0 and spans[at].since < gone[0]:
        if 0 < spans[at].limit <= spans[at].alive:
            gone[0] = max(spans[at].since, written)
            break
        at = spans[at].after
    if gone[0] <= written:
        return 0
    last = cut(timeline, gone[0])
    at = cut(timeline, written)
    spans = <Span*>timeline.spans.data
    while at != last:
        spans[at].alive += 1
        at = spans[at].after
    return 0


cdef int locate(Timeline* timeline, int64_t moment) noexcept nogil:
    cdef const Span* spans = <Span*>timeline.spans.data
    cdef int at = timeline.finger
    while spans[at].since > moment:
        at = spans[at].before
    while spans[at].after >= 0 and spans[spans[at].after].since <= moment:
        at = spans[at].after
    timeline.finger = at
    return at


cdef int cut(Timeline* timeline, int64_t moment) except -1 nogil:
    """Return the span that begins at `moment`, which may take cutting one in two."""
    cdef int at = locate(timeline, moment), new = timeline.spans.size // sizeof(Span)
    if (<Span*>timeline.spans.data)[at].since == moment:
        return at
    extend(&timeline.spans, sizeof(Span))
    cdef Span* spans = <Span*>timeline.spans.data
    spans[new] = Span(moment, spans[at].limit, spans[at].alive, at, spans[at].after)
    if spans[at].after >= 0:
        spans[spans[at].after].before = new
    spans[at].after = new
    return new
