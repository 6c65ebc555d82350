# Timestamps as Hypertable's text has them. The C library is asked for the local zone's offset about once for each day.

from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint64_t
from libc.string cimport memset, strlen
from libc.time cimport time_t, tzset

from hypercell.kernels.buffer cimport Slice


cdef extern from "<time.h>" nogil:  # Cython's own declaration lacks tm_gmtoff
    struct tm:
        long tm_gmtoff

    tm* localtime_r(const time_t* instant, tm* fields)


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


# The calendar is counted from 1 March of the year 0, which puts each leap day at the end of its year.

cdef inline int64_t days_before_year(int64_t year) noexcept nogil:
    return 365 * year + year // 4 - year // 100 + year // 400 - 719468


cdef inline int64_t days_before_month(int64_t months_since_march) noexcept nogil:
    return (153 * months_since_march + 2) // 5


cdef inline int64_t days_of(int64_t year, int64_t month, int64_t day) noexcept nogil:
    return days_before_year(year - (month < 3)) + days_before_month((month + 9) % 12) + day - 1


cdef inline bint is_digit(uint8_t character) noexcept nogil:
    return c"0" <= character <= c"9"


cdef inline int64_t read_digits(const uint8_t* at, int count) noexcept nogil:
    cdef int64_t number = 0
    cdef int i
    for i in range(count):
        number = 10 * number + at[i] - c"0"
    return number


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


cdef inline bint has_shape(const uint8_t* at, const char* shape) noexcept nogil:
    """In `shape`, 0 stands for a digit, and a space for itself or a T."""
    cdef size_t i
    for i in range(strlen(shape)):
        if not (is_digit(at[i]) if shape[i] == c"0" else at[i] == shape[i] or (shape[i] == c" " and at[i] == c"T")):
            return False
    return True


cdef inline bint parse_time(Zone* zone, Slice text, int64_t* nanoseconds) noexcept nogil:
    """Read `YYYY-MM-DD HH:MM:SS[.fraction][Z|+HH:MM]`, as exports write it, at the speed of a bulk load.

    Return false for any other text and in any doubt, such as near a change of the clocks. `parse_timestamp` decides.
    """
    cdef const uint8_t* at = text.data
    cdef const uint8_t* end = at + text.size
    cdef int64_t year, month, day, hour, minute, second, offset, fraction = 0, place = BILLION
    if text.size < 19 or not has_shape(at, "0000-00-00 00:00:00"):
        return False
    year, month, day = read_digits(at, 4), read_digits(at + 5, 2), read_digits(at + 8, 2)
    hour, minute, second = read_digits(at + 11, 2), read_digits(at + 14, 2), read_digits(at + 17, 2)
    if not (1677 < year < 2262 and 1 <= month <= 12 and day >= 1 and hour < 24 and minute < 60 and second < 60):
        return False
    if days_of(year, month, day) >= days_of(year + month // 12, month % 12 + 1, 1):
        return False
    second += days_of(year, month, day) * DAY + 3600 * hour + 60 * minute
    at += 19
    if end - at > 1 and has_shape(at, ".0"):
        at += 1
        while at < end and is_digit(at[0]):
            place //= 10
            fraction, at = fraction + place * (at[0] - c"0"), at + 1
    if at == end:
        offset = offset_at(zone, second - DAY)
        if offset != offset_at(zone, second + DAY):
            return False
    elif end - at == 1 and at[0] == c"Z":
        offset = 0
    elif end - at == 6 and at[0] in b"+-" and has_shape(at + 1, "00:00") and at[1] < c"2" and at[4] < c"6":
        offset = (3600 * read_digits(at + 1, 2) + 60 * read_digits(at + 4, 2)) * (1 if at[0] == c"+" else -1)
    else:
        return False
    nanoseconds[0] = (second - offset) * BILLION + fraction
    return True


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
    cdef int64_t local = instant + offset
    cdef int64_t days = floor_div(local, DAY), seconds = local - days * DAY
    cdef int64_t year = (days + 719468) * 400 // 146097 + 1  # never too small
    cdef int64_t month
    while days_before_year(year) > days:
        year -= 1
    days -= days_before_year(year)
    month = (5 * days + 2) // 153
    out = write_field(out, year + (month >= 10), 4, c"-")
    out = write_field(out, (month + 2) % 12 + 1, 2, c"-")
    out = write_field(out, days - days_before_month(month) + 1, 2, c" ")
    out = write_field(out, seconds // 3600, 2, c":")
    out = write_field(out, seconds // 60 % 60, 2, c":")
    out = write_field(out, seconds % 60, 2, c".")
    out = write_digits(out, (nanoseconds % BILLION + BILLION) % BILLION, 9)
    if not with_offset:
        return out
    out[0] = c"-" if offset < 0 else c"+"
    offset = max(offset, -offset)
    return write_digits(write_field(out + 1, offset // 3600, 2, c":"), offset // 60 % 60, 2)
