# A B+ tree of entries with byte keys, in an arena. Nothing is ever removed, and an entry never moves.
#
# Each entry and each node knows the greatest timestamp and revision under it, so that a run of entries that a
# tombstone hides can be passed in one descent. An empty tree is all zeroes.

from libc.stdint cimport INT64_MIN, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove

from hypercell.model.kernels.buffer cimport Slice, __builtin_bswap64, compare_slices, copy_to, slice_at
from hypercell_rangeserver.engine.kernels.arena cimport Arena, allocate


cdef extern from *:
    ctypedef unsigned long long uint128_t "unsigned __int128"


cdef enum:
    FANOUT = 32
    FIRST_CAPACITY = 2  # most partitions have few rows, so the only leaf of a tree starts small
    GROWTH = 4


cdef struct Newest:
    int64_t timestamp
    int64_t revision


cdef struct Entry:  # its key follows
    Newest newest
    void* payload
    uint32_t key_size
    uint8_t mark  # for the tree's owner, as is the payload


cdef struct Slot:
    uint64_t high  # the first 16 bytes of the key, as numbers: most comparisons need no more
    uint64_t low
    Entry* entry


cdef struct Node:  # its slots follow; in a branch, slot i is the first under child i + 1, and the children come next
    int count, capacity
    Newest newest
    Node* next  # of a leaf
    Node* previous


cdef struct Tree:
    Node* root
    int depth  # levels of branches


cdef struct Place:  # of an entry; with no leaf, past either end
    Node* leaf
    int at


cdef struct Probe:
    uint128_t prefix
    Slice key


cdef inline Slot* slots_of(const Node* node) noexcept nogil:
    return <Slot*>(node + 1)


cdef inline Node** children_of(const Node* branch) noexcept nogil:
    return <Node**>(slots_of(branch) + FANOUT)


cdef inline Slice key_of(const Entry* entry) noexcept nogil:
    return slice_at(entry + 1, entry.key_size)


cdef inline Entry* entry_at(Place place) noexcept nogil:
    return slots_of(place.leaf)[place.at].entry


cdef inline bint exceeds(Newest newest, Newest limit) noexcept nogil:
    return newest.timestamp > limit.timestamp or newest.revision > limit.revision


cdef inline void raise_to(Newest* newest, Newest other) noexcept nogil:
    newest.timestamp, newest.revision = max(newest.timestamp, other.timestamp), max(newest.revision, other.revision)


cdef inline Probe probe_for(Slice key) noexcept nogil:
    cdef uint64_t words[2]
    cdef Probe probe
    words[0] = words[1] = 0
    copy_to(<uint8_t*>words, slice_at(key.data, min(key.size, sizeof(words))))
    # Not in one assignment with the key: Cython would pass it through a temporary of 64 bits.
    probe.prefix = <uint128_t>__builtin_bswap64(words[0]) << 64 | __builtin_bswap64(words[1])
    probe.key = key
    return probe


cdef inline int compare_slot(const Slot* slot, const Probe* probe) noexcept nogil:
    cdef uint128_t prefix = <uint128_t>slot.high << 64 | slot.low
    if prefix != probe.prefix:
        return -1 if prefix < probe.prefix else 1
    return compare_slices(key_of(slot.entry), probe.key)


cdef inline int count_before(const Node* node, const Probe* probe, bint or_equal) noexcept nogil:
    cdef int low = 0, high = node.count, middle
    while low < high:
        middle = (low + high) >> 1
        if compare_slot(&slots_of(node)[middle], probe) < or_equal:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline Place normalised(Place place) noexcept nogil:
    """From one past either end of a leaf, go on to its neighbour."""
    if place.at == place.leaf.count:
        return Place(place.leaf.next, 0)
    if place.at < 0:
        return Place(place.leaf.previous, place.leaf.previous.count - 1 if place.leaf.previous else 0)
    return place


cdef inline Place next_place(Place place, int direction) noexcept nogil:
    return normalised(Place(place.leaf, place.at + direction))


cdef inline Place seek_place(const Tree* tree, Slice key, bint before) noexcept nogil:
    """Return the first entry at or after the key, or the last `before` it."""
    cdef Probe probe = probe_for(key)
    cdef Node* node = tree.root
    if node == NULL:
        return Place(NULL, 0)
    for _ in range(tree.depth):
        node = children_of(node)[count_before(node, &probe, True)]
    return normalised(Place(node, count_before(node, &probe, False) - before))


cdef inline const Entry* find_newer(
    const Node* node, int depth, const Probe* start, int direction, Newest limit
) noexcept nogil:
    """Return the nearest entry that exceeds the limit, from the entry `start` on or, with none, from the node's end."""
    cdef int last = node.count if depth else node.count - 1, at
    cdef const Entry* found
    if not exceeds(node.newest, limit):
        return NULL
    at = count_before(node, start, depth > 0) if start else 0 if direction > 0 else last
    while 0 <= at <= last:
        if depth:
            found = find_newer(children_of(node)[at], depth - 1, start, direction, limit)
        else:
            found = slots_of(node)[at].entry if exceeds(slots_of(node)[at].entry.newest, limit) else NULL
        if found:
            return found
        at, start = at + direction, NULL
    return NULL


cdef inline Entry* find_or_add(Tree* tree, Arena* arena, Slice key, Newest newest) except NULL:
    """A new entry has no payload. Full nodes are split on the way down, so that a parent always has room."""
    cdef Probe probe = probe_for(key)
    cdef Node* node = roomy_root(tree, arena)
    cdef Entry* entry
    cdef int depth, at
    for depth in range(tree.depth, 0, -1):
        raise_to(&node.newest, newest)
        at = count_before(node, &probe, True)
        if children_of(node)[at].count == FANOUT:
            split(arena, node, at, depth > 1)
            at += compare_slot(&slots_of(node)[at], &probe) <= 0
        node = children_of(node)[at]
    raise_to(&node.newest, newest)
    at = count_before(node, &probe, False)
    if at < node.count and compare_slot(&slots_of(node)[at], &probe) == 0:
        entry = slots_of(node)[at].entry
        raise_to(&entry.newest, newest)
        return entry
    entry = <Entry*>allocate(arena, sizeof(Entry) + key.size)
    entry.newest, entry.payload, entry.key_size, entry.mark = newest, NULL, key.size, 0
    copy_to(<uint8_t*>(entry + 1), key)
    put_slot(node, at, Slot(<uint64_t>(probe.prefix >> 64), <uint64_t>probe.prefix, entry))
    return entry


cdef inline Node* roomy_root(Tree* tree, Arena* arena) except NULL:
    cdef Node* old = tree.root
    if old == NULL:
        tree.root = new_node(arena, FIRST_CAPACITY, False)
    elif old.count == FANOUT:
        tree.root = new_node(arena, FANOUT, True)
        tree.root.newest, children_of(tree.root)[0] = old.newest, old
        tree.depth += 1
    elif old.count == old.capacity:
        tree.root = new_node(arena, old.capacity * GROWTH, False)
        tree.root.count, tree.root.newest = old.count, old.newest
        memcpy(slots_of(tree.root), slots_of(old), old.count * sizeof(Slot))
    return tree.root


cdef inline Node* new_node(Arena* arena, int capacity, bint is_branch) except NULL:
    cdef size_t size = sizeof(Node) + capacity * sizeof(Slot) + is_branch * (FANOUT + 1) * sizeof(Node*)
    cdef Node* node = <Node*>allocate(arena, size)
    node.count, node.capacity, node.next, node.previous = 0, capacity, NULL, NULL
    node.newest = Newest(INT64_MIN, INT64_MIN)
    return node


cdef inline int split(Arena* arena, Node* parent, int at, bint is_branch) except -1:
    cdef Node* left = children_of(parent)[at]
    cdef Node* right = new_node(arena, FANOUT, is_branch)
    cdef int moved_from = FANOUT // 2 + is_branch  # a branch gives its middle slot up; a leaf keeps a copy
    left.count, right.count = FANOUT // 2, FANOUT - moved_from
    memcpy(slots_of(right), slots_of(left) + moved_from, right.count * sizeof(Slot))
    if is_branch:
        memcpy(children_of(right), children_of(left) + moved_from, (right.count + 1) * sizeof(Node*))
    else:
        right.next, right.previous, left.next = left.next, left, right
        if right.next:
            right.next.previous = right
    summarise(left, is_branch)
    summarise(right, is_branch)
    memmove(children_of(parent) + at + 2, children_of(parent) + at + 1, (parent.count - at) * sizeof(Node*))
    children_of(parent)[at + 1] = right
    put_slot(parent, at, slots_of(left)[FANOUT // 2])
    return 0


cdef inline void summarise(Node* node, bint is_branch) noexcept:
    cdef int at
    node.newest = Newest(INT64_MIN, INT64_MIN)
    for at in range(node.count + is_branch):
        raise_to(&node.newest, children_of(node)[at].newest if is_branch else slots_of(node)[at].entry.newest)


cdef inline void put_slot(Node* node, int at, Slot slot) noexcept:
    memmove(slots_of(node) + at + 1, slots_of(node) + at, (node.count - at) * sizeof(Slot))
    slots_of(node)[at] = slot
    node.count += 1
