# Timestamps as Hypertable's text has them. The C library is asked for the local zone's offset about once for each day.

from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint64_t
from libc.string cimport memset
from libc.time cimport time_t, tzset

from hypercell.model.kernels.buffer cimport Slice, copy_to


cdef extern from "<time.h>" nogil:  # Cython's own declarations lack tm_gmtoff, strptime and timegm
    struct tm:
        int tm_year, tm_mon, tm_mday, tm_hour, tm_min, tm_sec
        long tm_gmtoff

    tm* gmtime_r(const time_t* instant, tm* fields)
    tm* localtime_r(const time_t* instant, tm* fields)
    char* strptime(const char* text, const char* format, tm* fields)
    time_t timegm(tm* fields)


cdef enum:
    CACHED_DAYS = 1024
    DAY = 86400  # seconds
    BILLION = 1000000000
    MAX_TIME_TEXT = 35  # bytes of "YYYY-MM-DD HH:MM:SS.nnnnnnnnn+HH:MM"; an integer is shorter
    FULL_DIGITS = 19  # an integer that is written with this many is in nanoseconds, even if it starts with zeros


cdef struct Day:
    int64_t number  # since the epoch, in UTC
    int64_t offset  # seconds east of UTC, if the day is steady
    bint known
    bint steady  # the offset is the same all day


cdef struct Zone:
    Day days[CACHED_DAYS]


cdef inline void open_zone(Zone* zone) noexcept nogil:
    tzset()
    memset(zone, 0, sizeof(Zone))


cdef inline int64_t floor_div(int64_t a, int64_t b) noexcept nogil:
    return a // b - (a % b < 0)


cdef inline int64_t system_offset(time_t instant) noexcept nogil:
    cdef tm fields
    return fields.tm_gmtoff if localtime_r(&instant, &fields) else 0


cdef inline int64_t offset_at(Zone* zone, int64_t instant) noexcept nogil:
    cdef int64_t number = floor_div(instant, DAY)
    cdef Day* day = &zone.days[<uint64_t>number % CACHED_DAYS]
    if not day.known or day.number != number:
        day.known, day.number, day.offset = True, number, system_offset(number * DAY)
        day.steady = day.offset == system_offset(number * DAY + DAY - 1)
    return day.offset if day.steady else system_offset(instant)


cdef inline bint is_digit(uint8_t character) noexcept nogil:
    return c"0" <= character <= c"9"


cdef inline bint parse_integer(Slice text, int64_t* number) noexcept nogil:
    cdef bint negative = text.size and text.data[0] == c"-"
    cdef uint64_t magnitude = 0, greatest = <uint64_t>INT64_MAX + negative, digit
    cdef size_t i
    for i in range(negative, text.size):
        digit = text.data[i] - c"0"
        if not is_digit(text.data[i]) or magnitude > (greatest - digit) // 10:
            return False
        magnitude = 10 * magnitude + digit
    number[0] = <int64_t>(0 - magnitude if negative else magnitude)
    return text.size > <size_t>negative


cdef inline bint parse_time(Zone* zone, Slice text, int64_t* nanoseconds) noexcept nogil:
    """Read `YYYY-MM-DD HH:MM:SS[.fraction][Z|+HH:MM]`, as exports write it, at the speed of a bulk load.

    Return false for any other text and in any doubt, such as near a change of the clocks. `parse_timestamp` decides.
    """
    cdef char[MAX_TIME_TEXT + 1] copy
    cdef const char* at
    cdef tm fields, zone_fields
    cdef int64_t day, second, offset, fraction = 0, place = BILLION
    if not 19 <= text.size <= MAX_TIME_TEXT:
        return False
    copy_to(<uint8_t*>copy, text)[0] = 0
    memset(&fields, 0, sizeof(fields))
    at = strptime(copy, "%Y-%m-%dT%T" if copy[10] == c"T" else "%Y-%m-%d %T", &fields)
    if at != copy + 19 or copy[10] not in b" T" or fields.tm_sec > 59 or not 1677 < fields.tm_year + 1900 < 2262:
        return False
    day = fields.tm_mday
    second = timegm(&fields)
    if at[0] == c"." and is_digit(at[1]):
        at += 1
        while is_digit(at[0]):
            place //= 10
            fraction, at = fraction + place * (at[0] - c"0"), at + 1
    if at == copy + text.size:
        offset = offset_at(zone, second - DAY)
        if offset != offset_at(zone, second + DAY):
            return False
    elif strptime(at, "%z", &zone_fields) == copy + text.size and -DAY < zone_fields.tm_gmtoff < DAY:
        offset = zone_fields.tm_gmtoff
    else:
        return False
    nanoseconds[0] = (second - offset) * BILLION + fraction
    return fields.tm_mday == day  # timegm turns 30 February into a day of March


cdef inline uint8_t* write_digits(uint8_t* out, uint64_t number, int count) noexcept nogil:
    cdef int i
    for i in range(count - 1, -1, -1):
        out[i] = c"0" + number % 10
        number //= 10
    return out + count


cdef inline uint8_t* write_field(uint8_t* out, uint64_t number, int count, uint8_t after) noexcept nogil:
    write_digits(out, number, count)[0] = after
    return out + count + 1


cdef inline uint8_t* write_integer(uint8_t* out, int64_t number) noexcept nogil:
    cdef uint64_t magnitude = 0 - <uint64_t>number if number < 0 else <uint64_t>number
    cdef uint64_t rest = magnitude // 10
    cdef int count = 1
    while rest:
        rest, count = rest // 10, count + 1
    out[0] = c"-"
    return write_digits(out + (number < 0), magnitude, count)


cdef inline uint8_t* write_time(Zone* zone, uint8_t* out, int64_t nanoseconds, bint with_offset) noexcept nogil:
    """Write local time. An offset has no seconds, so a time of long ago whose own offset has some is written in UTC."""
    cdef int64_t instant = floor_div(nanoseconds, BILLION)
    cdef int64_t offset = offset_at(zone, instant)
    if with_offset and offset % 60:
        offset = 0
    cdef time_t local = instant + offset
    cdef tm fields
    gmtime_r(&local, &fields)
    out = write_field(out, fields.tm_year + 1900, 4, c"-")
    out = write_field(out, fields.tm_mon + 1, 2, c"-")
    out = write_field(out, fields.tm_mday, 2, c" ")
    out = write_field(out, fields.tm_hour, 2, c":")
    out = write_field(out, fields.tm_min, 2, c":")
    out = write_field(out, fields.tm_sec, 2, c".")
    out = write_digits(out, (nanoseconds % BILLION + BILLION) % BILLION, 9)
    if not with_offset:
        return out
    out[0] = c"-" if offset < 0 else c"+"
    offset = max(offset, -offset)
    return write_digits(write_field(out + 1, offset // 3600, 2, c":"), offset // 60 % 60, 2)
