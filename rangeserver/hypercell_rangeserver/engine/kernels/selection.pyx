"""A scan's filter (hypercell_idl.rangeserver.ScanFilter), compiled for the scan kernel."""

cimport cython
from cpython.ref cimport PyObject
from libc.stdint cimport INT64_MAX, INT64_MIN, uint16_t

from hypercell.model.kernels.buffer cimport (
    Slice, bytes_of, compare_slices, extend, release, same, slice_at, slice_of, starts_with,
)

from operator import itemgetter

from hypercell_rangeserver.engine.regexp_literals import required_literal


cdef extern from "<string.h>":
    void* memmem(const void* text, size_t size, const void* wanted, size_t wanted_size) nogil


cdef dict MATCHES = {"exact": EXACT, "prefix": PREFIX, "regex": REGEX}
cdef object QUALIFIER = itemgetter(0)


@cython.final
cdef class Selection:
    def __cinit__(self, source, compile_regex):
        cdef Test* test = <Test*>extend(&self.storage, sum(map(len, source.families.values())) * sizeof(Test))
        cdef Tests* tests
        self.referents, self.families = [], sorted(source.families)
        for family, pairs in source.families.items():
            if not 1 <= family <= 255:
                raise ValueError(f"{family} is not a family id")
            tests = &self.tests[<int>family]
            named = [pair for pair in pairs if names_one_column(pair)]
            tests[0] = Tests(test, len(pairs), len(named), True, False)
            if named:
                pairs = sorted(named, key=QUALIFIER) + [pair for pair in pairs if not names_one_column(pair)]
            for qualifier, value in pairs:
                self.set_pattern(&test.qualifier, qualifier, compile_regex)
                self.set_pattern(&test.value, value, compile_regex)
                tests.any_on_values |= value is not None
                test += 1
        self.set_pattern(&self.row, ("regex", source.row_regexp) if source.row_regexp else None, compile_regex)
        self.set_pattern(&self.value, ("regex", source.value_regexp) if source.value_regexp else None, compile_regex)
        self.start_time, self.last_time = source.start_time, source.end_time
        if self.last_time == INT64_MIN:
            self.start_time = INT64_MAX
        elif self.last_time != INT64_MAX:  # which stands for no end at all
            self.last_time -= 1
        self.versions, self.cell_limit_per_family = source.versions, source.cell_limit_per_family
        self.row_offset, self.row_limit = source.row_offset, source.row_limit
        self.cell_offset, self.cell_limit = source.cell_offset, source.cell_limit
        self.keys_only, self.return_deletes = source.keys_only, source.return_deletes
        self.regexp_tests_counters = source.regexp_tests_counters
        self.is_plain = not (
            self.storage.size or source.row_regexp or source.value_regexp
            or self.cell_limit_per_family or self.return_deletes
        )

    def __dealloc__(self):
        release(&self.storage)

    cdef int set_pattern(self, Pattern* pattern, source, compile_regex) except -1:
        pattern.match = ANYTHING
        if source is not None:
            match, text = source
            pattern.match, pattern.search = MATCHES[match], NULL
            if pattern.match == REGEX:
                search = compile_regex(text)
                text, pattern.at_start, is_enough = required_literal(text)
                pattern.search = NULL if is_enough else <PyObject*>search
                self.referents.append(search)
            pattern.text = slice_of(text)
            self.referents.append(text)
        return 0

    cdef int wants_column(self, uint16_t family, Slice qualifier) except -1 nogil:
        cdef const Tests* tests = &self.tests[family]
        cdef int number = first_named_from(tests, qualifier)
        if number < tests.named and same(tests.first[number].qualifier.text, qualifier):
            return True
        for number in range(tests.named, tests.count):
            if matches(&tests.first[number].qualifier, qualifier):
                return True
        return tests.count == 0

    cdef int wants_value(self, uint16_t family, Slice qualifier, Slice value) except -1 nogil:
        """For a column that is wanted."""
        cdef const Tests* tests = &self.tests[family]
        cdef int number
        if not tests.any_on_values:
            return matches(&self.value, value)
        for number in range(first_named_from(tests, qualifier), tests.named):
            if not same(tests.first[number].qualifier.text, qualifier):
                break
            if matches(&tests.first[number].value, value):
                return matches(&self.value, value)
        for number in range(tests.named, tests.count):
            if matches(&tests.first[number].qualifier, qualifier) and matches(&tests.first[number].value, value):
                return matches(&self.value, value)
        return False

    cdef bint next_qualifier(self, uint16_t family, Slice qualifier, Slice* following) noexcept nogil:
        """Find the next qualifier that could match (empty if none). Return False if a regexp makes that unknown."""
        cdef const Tests* tests = &self.tests[family]
        cdef const Pattern* pattern
        cdef int number = first_named_from(tests, qualifier)
        following[0] = tests.first[number].qualifier.text if number < tests.named else slice_at(NULL, 0)
        for number in range(tests.named, tests.count):
            pattern = &tests.first[number].qualifier
            if pattern.match == REGEX:
                return False
            if compare_slices(pattern.text, qualifier) > 0:
                if following.size == 0 or compare_slices(pattern.text, following[0]) < 0:
                    following[0] = pattern.text
        return True


cdef bint names_one_column(pair) except -1:
    return pair[0] is not None and pair[0][0] == "exact"


cdef inline int first_named_from(const Tests* tests, Slice qualifier) noexcept nogil:
    cdef int low = 0, high = tests.named, middle
    while low < high:
        middle = (low + high) // 2
        if compare_slices(tests.first[middle].qualifier.text, qualifier) < 0:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline bint holds(Slice text, Slice part) noexcept nogil:
    return part.size == 0 or (text.size >= part.size and memmem(text.data, text.size, part.data, part.size) != NULL)


cdef int matches(const Pattern* pattern, Slice text) except -1 nogil:
    if pattern.match == ANYTHING:
        return True
    if pattern.match == EXACT:
        return same(text, pattern.text)
    if pattern.match == PREFIX:
        return starts_with(text, pattern.text)
    if not (starts_with(text, pattern.text) if pattern.at_start else holds(text, pattern.text)):
        return False
    if pattern.search == NULL:
        return True
    with gil:
        return bool((<object>pattern.search)(bytes_of(text)))
