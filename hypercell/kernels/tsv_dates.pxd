# Dates as people and spreadsheets spell them: [weekday] date [time [AM|PM] [zone]].
#
#   date   2024-01-31   2024/1/31   2024.01.31   31.01.2024   31/01/2024   1-31-2024   31 Jan 2024   January 31, 2024
#   time   9:30   09:30:05   09:30:05.25   09:30:05,25
#   zone   Z   UTC   GMT   +02   +0200   UTC+02:00        (without one, the time is local)
#
# The year always has four digits. Before it, points mean that the day comes first; with other marks, the caller's
# order decides, or else the only reading that is a date.

from libc.stdint cimport INT64_MAX, int64_t, uint8_t
from libc.string cimport strlen

from hypercell.kernels.buffer cimport Slice
from hypercell.kernels.tsv_time cimport BILLION, DAY, Zone, days_of, instant_of, is_digit, parse_nanoseconds


cdef enum DateOrder:
    EITHER_FIRST
    DAY_FIRST
    MONTH_FIRST


cdef enum Reading:
    NO_DATE
    ONE_DATE
    TWO_DATES


cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end


cdef struct Date:
    int64_t year, month, day


cdef inline Reading parse_date(Zone* zone, Slice text, DateOrder order, int64_t* nanoseconds) noexcept nogil:
    cdef Cursor cursor = Cursor(text.data, text.data + text.size)
    cdef Date date
    cdef int64_t seconds = 0, fraction = 0, offset = 0, instant
    cdef bint zoned = False
    cdef Reading reading = take_date(&cursor, order, &date)
    if reading == NO_DATE or not is_real(date):
        return NO_DATE
    skip(&cursor, " ,T")
    if cursor.at < cursor.end:
        if not take_clock(&cursor, &seconds, &fraction):
            return NO_DATE
        zoned = cursor.at < cursor.end
        if zoned and not take_zone(&cursor, &offset):
            return NO_DATE
    instant = days_of(date.year, date.month, date.day) * DAY + seconds
    instant = instant - offset if zoned else instant_of(zone, instant)
    if not -(INT64_MAX // BILLION) <= instant < INT64_MAX // BILLION:
        return NO_DATE
    nanoseconds[0] = instant * BILLION + fraction
    return reading


cdef inline Reading take_date(Cursor* cursor, DateOrder order, Date* date) noexcept nogil:
    cdef int64_t first, second
    cdef bint points
    skip(cursor, " ")
    if take_name(cursor, "monday tuesday wednesday thursday friday saturday sunday "):
        skip(cursor, ", ")
    date.year = take_number(cursor, 4, 4)
    if date.year >= 0:
        date.month = take_month(cursor)
        date.month = date.month if date.month else take_part(cursor)
        date.day = take_part(cursor)
        return ONE_DATE
    date.month = take_month(cursor) if cursor.at < cursor.end and cursor.at[0] > c"9" else 0
    if date.month:
        date.day = take_part(cursor)
        date.year = take_year(cursor)
        return ONE_DATE
    first = take_number(cursor, 1, 2)
    points = cursor.at < cursor.end and cursor.at[0] == c"."
    date.month = take_month(cursor)
    if date.month:
        date.day, date.year = first, take_year(cursor)
        return ONE_DATE
    second = take_part(cursor)
    if order == DAY_FIRST or (order == EITHER_FIRST and (points or first > 12)):
        date[0] = Date(take_year(cursor), second, first)
        return ONE_DATE
    date[0] = Date(take_year(cursor), first, second)
    return TWO_DATES if order == EITHER_FIRST and second <= 12 and first != second else ONE_DATE


cdef inline bint is_real(Date date) noexcept nogil:
    if date.year < 1 or not 1 <= date.month <= 12 or date.day < 1:
        return False
    return days_of(date.year, date.month, date.day) < days_of(date.year + date.month // 12, date.month % 12 + 1, 1)


cdef inline bint take_clock(Cursor* cursor, int64_t* seconds, int64_t* fraction) noexcept nogil:
    cdef int64_t hour = take_number(cursor, 1, 2), minute = -1, second = 0
    cdef int half
    if take(cursor, ":"):
        minute = take_number(cursor, 2, 2)
    if take(cursor, ":"):
        second = take_number(cursor, 2, 2)
        if take(cursor, ".,:"):
            fraction[0] = parse_nanoseconds(cursor.at - 1, cursor.end, cursor.at[-1] == c":")
            skip(cursor, "0123456789")
    skip(cursor, " ")
    half = take_name(cursor, "am pm ")
    if half:
        hour = hour % 12 + 12 * (half - 1) if 1 <= hour <= 12 else -1
        skip(cursor, " ")
    seconds[0] = 3600 * hour + 60 * minute + second
    return 0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60 and fraction[0] >= 0


cdef inline bint take_zone(Cursor* cursor, int64_t* offset) noexcept nogil:
    """Take all that is left."""
    cdef const uint8_t* start
    cdef int64_t hours = 0, minutes = 0, sign
    take_name(cursor, "z utc gmt ")
    if take(cursor, "+-"):
        start, sign = cursor.at, 1 if cursor.at[-1] == c"+" else -1
        hours = take_number(cursor, 1, 4)
        if cursor.at - start > 2:
            hours, minutes = hours // 100, hours % 100
        elif take(cursor, ":"):
            minutes = take_number(cursor, 2, 2)
        offset[0] = sign * (3600 * hours + 60 * minutes)
    skip(cursor, " ")
    return cursor.at == cursor.end and 0 <= hours < 24 and 0 <= minutes < 60


cdef inline int take_month(Cursor* cursor) noexcept nogil:
    skip(cursor, "-/. ")
    return take_name(cursor, "january february march april may june july august september october november december ")


cdef inline int64_t take_part(Cursor* cursor) noexcept nogil:
    skip(cursor, "-/. ")
    return take_number(cursor, 1, 2)


cdef inline int64_t take_year(Cursor* cursor) noexcept nogil:
    skip(cursor, "-/., ")
    return take_number(cursor, 4, 4)


cdef inline int64_t take_number(Cursor* cursor, int least, int most) noexcept nogil:
    """Take a whole run of `least` to `most` digits, or else take nothing and return -1."""
    cdef int64_t number = 0
    cdef int count = 0
    while count <= most and cursor.at + count < cursor.end and is_digit(cursor.at[count]):
        number, count = 10 * number + cursor.at[count] - c"0", count + 1
    if not least <= count <= most:
        return -1
    cursor.at += count
    return number


cdef inline int take_name(Cursor* cursor, const char* names) noexcept nogil:
    """Take a word that is one of `names`, or three or more of its first letters. Return its place from 1, or 0."""
    cdef int size = 0, matched, place = 1
    while size < 16 and cursor.at + size < cursor.end and c"a" <= cursor.at[size] | 0x20 <= c"z":
        size += 1
    while size and names[0]:
        matched = 0
        while matched < size and names[matched] == cursor.at[matched] | 0x20:
            matched += 1
        if matched == size and (size >= 3 or names[size] == c" "):
            cursor.at += size
            return place
        while names[0] != c" ":
            names += 1
        names, place = names + 1, place + 1
    return 0


cdef inline bint take(Cursor* cursor, const char* any_of) noexcept nogil:
    cdef size_t i
    for i in range(strlen(any_of) if cursor.at < cursor.end else 0):
        if cursor.at[0] == any_of[i]:
            cursor.at += 1
            return True
    return False


cdef inline void skip(Cursor* cursor, const char* any_of) noexcept nogil:
    while take(cursor, any_of):
        pass
