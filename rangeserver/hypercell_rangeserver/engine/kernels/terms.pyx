"""A secondary index over some cells: for each term, the places of the cells that have it.

A term is a family id, a kind (1 for a value, 2 for a qualifier) and the first 128 bytes of that text.
A typed table has terms of its own (`row_terms.pyx`).
A place (a posting) is a number that locates a cell for the index's owner; in a cell store, places ascend.
An index only says where to look: each hit is checked against its row.

In a cell store, the terms are sorted and cut into pages. A page is a series of

    u8 size of the term | term | u32 size of its places | places

where each place is the difference from the one before, as an unsigned LEB128 number.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memmove, memset

from hypercell.model.kernels.buffer cimport (
    Buffer, Slice, append, bytes_of, compare_slices, contents, copy_to, extend, release, same, slice_at, slice_of,
    starts_with,
)
from hypercell.model.kernels.cell cimport PUT, Cell
from hypercell_rangeserver.engine.kernels.bloom cimport hash_key
from hypercell_rangeserver.engine.kernels.hits cimport Hits


cdef enum:
    BY_VALUE = 1
    BY_QUALIFIER = 2
    TEXT_BYTES = 128
    PAGE_BYTES = 8192
    LEAST_SLOTS = 64


cdef struct Sorted:
    Slice text
    const Term* term


def term_of(int family, int kind, bytes text):
    return bytes([family, kind]) + text[:TEXT_BYTES]


cdef class Terms:
    def __init__(self, indexes):
        """`indexes` has a (family id, kind) for each."""
        for family, kind in indexes:
            self.kinds[<uint8_t>family] |= <uint8_t>kind

    def __dealloc__(self):
        self.clear()

    @property
    def memory(self):
        return self.texts.capacity + self.terms.capacity + self.postings.capacity + self.table.capacity

    def find(self, bytes text, bint exact, size_t most, Hits hits not None):
        """Add the places of a term, or of the terms that start with `text`. Return False if there are over `most`."""
        cdef const Term* terms = <const Term*>self.terms.data
        cdef const Posting* postings = <const Posting*>self.postings.data
        cdef size_t first = 0, end = self.terms.size // sizeof(Term), number
        cdef Slice wanted = slice_of(text)
        cdef uint32_t at
        if exact and end:
            end = self.slot_of(wanted, hash_key(wanted, 0))[0]
            first = end - 1 if end else 0
        for number in range(first, end):
            if starts_with(self.text_of(&terms[number]), wanted):
                if terms[number].count > most:
                    return False
                at, most = terms[number].last, most - terms[number].count
                for _ in range(terms[number].count):
                    hits.add(postings[at].place)
                    at = postings[at].before
        return True

    def take_pages(self):
        """Return (first term, last term, page, count of postings) for each page, and start again."""
        cdef size_t count = self.terms.size // sizeof(Term), number, first = 0, postings = 0
        cdef Buffer order = Buffer(NULL, 0, 0, NULL), page = Buffer(NULL, 0, 0, NULL)
        cdef Sorted* sorted_terms
        pages = []
        try:
            with nogil:
                sorted_terms = <Sorted*>extend(&order, count * sizeof(Sorted))
                for number in range(count):
                    sorted_terms[number].term = <const Term*>self.terms.data + number
                    sorted_terms[number].text = self.text_of(sorted_terms[number].term)
                qsort(sorted_terms, count, sizeof(Sorted), compare_sorted)
            for number in range(count):
                self.encode(sorted_terms[number].term, &page)
                postings += sorted_terms[number].term.count
                # A common term gets a page to itself, so that its neighbours stay cheap to look up.
                if number + 1 == count or page.size + sorted_terms[number + 1].term.count >= PAGE_BYTES:
                    texts = bytes_of(sorted_terms[first].text), bytes_of(sorted_terms[number].text)
                    pages.append((*texts, bytes_of(contents(&page)), postings))
                    page.size, first, postings = 0, number + 1, 0
        finally:
            release(&order)
            release(&page)
        self.clear()
        return pages

    @cython.final
    cdef void clear(self) noexcept:
        release(&self.texts)
        release(&self.terms)
        release(&self.postings)
        release(&self.table)

    cdef int add(self, const Cell* cell, uint64_t place) except -1 nogil:
        if cell.op == PUT and self.kinds[cell.family] & BY_VALUE:
            self.add_term(<uint8_t>cell.family, BY_VALUE, cell.value, place)
        if cell.op == PUT and self.kinds[cell.family] & BY_QUALIFIER:
            self.add_term(<uint8_t>cell.family, BY_QUALIFIER, cell.qualifier, place)
        return 0

    @cython.final
    cdef int add_term(self, uint8_t family, uint8_t kind, Slice text, uint64_t place) except -1 nogil:
        cdef uint8_t spelled[2 + TEXT_BYTES]
        text.size = min(text.size, <size_t>TEXT_BYTES)
        spelled[0], spelled[1] = family, kind
        copy_to(spelled + 2, text)
        return self.post(slice_at(spelled, 2 + text.size), place)

    @cython.final
    cdef int post(self, Slice text, uint64_t place) except -1 nogil:
        """Add a place to a term of up to 255 bytes."""
        cdef Term* term
        if 2 * (self.terms.size // sizeof(Term)) >= self.table.size // sizeof(uint32_t):
            self.grow()
        cdef uint64_t text_hash = hash_key(text, 0)
        cdef uint32_t* slot = self.slot_of(text, text_hash)
        if slot[0] == 0:
            append(&self.texts, text)
            term = <Term*>extend(&self.terms, sizeof(Term))
            term[0] = Term(text_hash, self.texts.size - text.size, text.size, 0, 0)
            slot[0] = self.terms.size // sizeof(Term)
        term = <Term*>self.terms.data + slot[0] - 1
        cdef Posting* posting = <Posting*>extend(&self.postings, sizeof(Posting))
        posting.place, posting.before = place, term.last
        term.last = self.postings.size // sizeof(Posting) - 1
        term.count += 1
        return 0

    @cython.final
    cdef uint32_t* slot_of(self, Slice text, uint64_t text_hash) noexcept nogil:
        """Return the slot that has this term, or the empty one where it belongs."""
        cdef uint32_t* slots = <uint32_t*>self.table.data
        cdef size_t mask = self.table.size // sizeof(uint32_t) - 1, at = text_hash & mask
        cdef const Term* term
        while slots[at]:
            term = <const Term*>self.terms.data + slots[at] - 1
            if term.hash == text_hash and same(self.text_of(term), text):
                break
            at = (at + 1) & mask
        return slots + at

    @cython.final
    cdef int grow(self) except -1 nogil:
        cdef const Term* terms = <const Term*>self.terms.data
        cdef size_t number
        extend(&self.table, max(self.table.size, LEAST_SLOTS * sizeof(uint32_t)))
        memset(self.table.data, 0, self.table.size)
        for number in range(self.terms.size // sizeof(Term)):
            self.slot_of(self.text_of(&terms[number]), terms[number].hash)[0] = number + 1
        return 0

    @cython.final
    cdef Slice text_of(self, const Term* term) noexcept nogil:
        return slice_at(self.texts.data + term.offset, term.size)

    @cython.final
    cdef int encode(self, const Term* term, Buffer* page) except -1 nogil:
        """The postings are linked from last to first, so the places are written back to front."""
        cdef const Posting* postings = <const Posting*>self.postings.data
        cdef uint32_t at = term.last, left, size
        cdef uint64_t step
        cdef uint8_t digits[10]
        cdef int count
        extend(page, 1)[0] = <uint8_t>term.size
        append(page, self.text_of(term))
        cdef size_t room = sizeof(size) + sizeof(digits) * <size_t>term.count
        cdef uint8_t* start = extend(page, room)
        cdef uint8_t* out = start + room
        for left in range(term.count, 0, -1):
            step = postings[at].place - (postings[postings[at].before].place if left > 1 else 0)
            at, count = postings[at].before, 1
            digits[0] = step & 0x7f
            while step > 0x7f:
                step >>= 7
                digits[count - 1] |= 0x80
                digits[count] = step & 0x7f
                count += 1
            out -= count
            memcpy(out, digits, count)
        size = start + room - out
        memcpy(start, &size, sizeof(size))
        memmove(start + sizeof(size), out, size)
        page.size -= room - sizeof(size) - size
        return 0


cdef int compare_sorted(const void* a, const void* b) noexcept nogil:
    return compare_slices((<const Sorted*>a).text, (<const Sorted*>b).text)


def find_in_page(bytes page, bytes text, bint exact, Hits hits not None):
    """Add the places of a term, or of the terms that start with `text`."""
    cdef Slice rest = slice_of(page), wanted = slice_of(text), term, places
    while rest.size:
        term = take_term(&rest, &places)
        if same(term, wanted) if exact else starts_with(term, wanted):
            add_places(places, hits)


def find_between(bytes page, bytes low, bytes high, Hits hits not None):
    """Add the places of the terms from `low` up to, but not including, `high`."""
    cdef Slice rest = slice_of(page), first = slice_of(low), end = slice_of(high), term, places
    while rest.size:
        term = take_term(&rest, &places)
        if compare_slices(term, end) >= 0:
            return
        if compare_slices(term, first) >= 0:
            add_places(places, hits)


cdef inline Slice take_term(Slice* rest, Slice* places) except *:
    cdef Slice term = take(rest, take(rest, 1).data[0])
    cdef uint32_t size = 0
    memcpy(&size, take(rest, sizeof(size)).data, sizeof(size))
    places[0] = take(rest, size)
    return term


cdef int add_places(Slice digits, Hits hits) except -1:
    cdef uint64_t place = 0, step = 0
    cdef size_t at, shift = 0
    for at in range(digits.size):
        step |= <uint64_t>(digits.data[at] & 0x7f) << (shift & 63)
        shift += 7
        if digits.data[at] <= 0x7f:
            place += step
            hits.add(place)
            step = shift = 0
    return 0


cdef inline Slice take(Slice* rest, size_t size) except *:
    if rest.size < size:
        raise ValueError("an index page ends in the middle of a term")
    rest[0] = slice_at(rest.data + size, rest.size - size)
    return slice_at(rest.data - size, size)
