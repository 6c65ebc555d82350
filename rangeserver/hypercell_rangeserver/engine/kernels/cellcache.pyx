"""The cell cache: a range's recent operations, sorted, with one B+ tree for each access group.

Records and nodes live in an arena that is freed all at once, and a record never moves. Nothing is removed: a write
that the log refused is only marked as retracted. One thread inserts, and its cursors stay valid across inserts.
Other threads may read a cache only once it is frozen.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memmove

from hypercell.model.kernels.buffer cimport Slice, __builtin_bswap64, bytes_of, slice_of
from hypercell.model.kernels.cell cimport (
    DELETE_ROW, DELETE_VERSION, Cell, Header, compare_cells, compare_columns, packed_size, position, take_cell,
    view_cell,
)
from hypercell_rangeserver.engine.kernels.arena cimport Arena, allocate, free_arena
from hypercell_rangeserver.engine.kernels.hits cimport CacheHits
from hypercell_rangeserver.engine.kernels.merge cimport DONE, READY, Cursor
from hypercell_rangeserver.engine.kernels.prefetch cimport prefetch
from hypercell_rangeserver.engine.kernels.presort cimport Presort, end_presort, next_presorted, start_presort
from hypercell_rangeserver.engine.kernels.spare_pages cimport shared_spares
from hypercell_rangeserver.engine.kernels.tally cimport Tally, has_tally, start_tally, sum_since, tally_of
from hypercell_rangeserver.engine.kernels.terms cimport Terms


cdef extern from *:
    ctypedef unsigned long long uint128_t "unsigned __int128"


cdef enum:
    FANOUT = 32
    PREFETCH_SLOTS = 8  # records are stored in arrival order, so a scan prefetches this far ahead
    WINDOW = 16  # cells whose leaves are looked up together, so that their cache misses overlap


cdef struct Slot:
    uint64_t high  # the first 16 bytes of the row, as numbers: most comparisons need no more
    uint64_t low
    const uint8_t* record


cdef struct Node:
    int count
    Node* next  # the leaf after this one
    uint64_t split_at  # the tree's count when this node last split
    Slot slots[FANOUT]


cdef struct Branch:
    Node node  # slots[i] is the first slot under children[i + 1]
    Node* children[FANOUT + 1]


cdef struct Tree:
    Node* root
    int depth  # levels of branches
    uint64_t count
    Node* last_leaf  # where the last insert went
    int last_at  # the slot in that leaf


cdef struct Target:
    Slot slot
    const Cell* cell
    bint by_column  # whether `cell` is only a position


cdef struct Arrival:  # a cell that is being inserted
    Cell cell
    Target target
    Tree* tree  # NULL for a cell of no group, and for a row delete
    Node* leaf  # where it belonged when the tree had `count_seen` slots, or NULL
    int levels  # tree levels that `leaf` has still to descend
    uint64_t count_seen


@cython.final
cdef class CellCache:
    cdef Arena arena
    cdef Terms terms  # its secondary indexes, whose places are the addresses of records; None if it has none
    cdef readonly size_t size  # bytes of packed cells
    cdef readonly size_t cells, deletes, key_bytes, value_bytes
    cdef readonly int64_t first_revision, last_revision  # 0 while empty
    cdef Tree* trees
    cdef int group_count
    cdef int group_of[256]  # by family id; -1 for none

    def __cinit__(self, list groups not None, indexes=()):
        """`groups` lists the family ids of each access group, and `indexes` has a (family id, kind) for each."""
        self.terms = Terms(indexes) if indexes else None
        self.arena.spares, self.group_count = shared_spares(), len(groups)
        self.trees = <Tree*>calloc(self.group_count + 1, sizeof(Tree))
        if self.trees == NULL:
            raise MemoryError()
        self.group_of = [-1] * 256
        for group, families in enumerate(groups):
            for family in families:
                self.group_of[<uint8_t>family] = group

    def __dealloc__(self):
        free_arena(&self.arena)
        free(self.trees)

    @property
    def memory(self):
        """Bytes taken from the system."""
        return self.arena.size if self.terms is None else self.arena.size + self.terms.memory

    def insert(self, bytes packed):
        """Add stamped cells. A row delete goes to every group, and a cell of no group is ignored."""
        cdef Slice cells = slice_of(packed)
        cdef Presort walk
        try:
            start_presort(&walk, cells)
            while self.insert_window(&walk):
                pass
        finally:
            end_presort(&walk)
        self.size += cells.size

    def retract(self, bytes packed):
        """Permanently hide cells that were inserted."""
        cdef Slice rest = slice_of(packed)
        cdef Cell cell
        cdef Target target
        cdef Node* leaf
        cdef int group, at = 0
        while take_cell(&rest, &cell):
            group = 0 if cell.op == DELETE_ROW else self.group_of[cell.family]
            target = target_for(&cell, False)
            leaf = find(&self.trees[group], &target, &at) if group >= 0 else NULL
            if leaf and compare_slot(&leaf.slots[at], &target) == 0:
                (<Header*>leaf.slots[at].record).retracted = 1
                if has_tally(&cell):
                    first = tally_of(leaf.slots[at].record).first
                    first.last_revision = min(first.last_revision, cell.revision - 1)

    def hits_of(self, bytes term, bint exact, bytes start, size_t most):
        """Look a term or a prefix up, for the rows from `start` on. None if the index has over `most` hits."""
        hits = CacheHits(self, start)
        return hits if self.terms is None or self.terms.find(term, exact, most, hits) else None

    def row_before(self, int group, bytes row, int64_t count):
        """Return the row of the `count`-th operation before `row` in a group, or None if there are fewer."""
        cdef Cell cell = position(slice_of(row), 0, slice_of(b""))
        cdef Target target = target_for(&cell, True)
        cdef const Slot* slot = NULL
        if 0 <= group < self.group_count and self.trees[group].count and count > 0:
            slot = count_back(self.trees[group].root, self.trees[group].depth, &target, &count)
        if slot == NULL:
            return None
        view_cell(slot.record, &cell)
        return bytes_of(cell.row)

    def cursor(self, int group):
        """Return a cursor over one group, or None if that is empty."""
        if not 0 <= group < self.group_count or self.trees[group].count == 0:
            return None
        cdef CacheCursor cursor = CacheCursor.__new__(CacheCursor)
        cursor.cache, cursor.tree = self, &self.trees[group]
        return cursor

    cdef int insert_window(self, Presort* walk) except -1:
        """Return whether there may be more."""
        cdef Arrival arrivals[WINDOW]
        cdef int count = 0, number
        while count < WINDOW and next_presorted(walk, &arrivals[count].cell):
            self.greet(&arrivals[count], &arrivals[count - 1] if count else NULL)
            count += 1
        while descend(arrivals, count):
            pass
        for number in range(count):
            self.admit(&arrivals[number])
        return count == WINDOW

    cdef void greet(self, Arrival* arrival, const Arrival* before) noexcept:
        """A row's cells tend to arrive together, so only the first searches the tree. The rest try the last leaf."""
        cdef int group = -1 if arrival.cell.op == DELETE_ROW else self.group_of[arrival.cell.family]
        arrival.target, arrival.tree, arrival.leaf = target_for(&arrival.cell, False), NULL, NULL
        arrival.levels = 0
        if group >= 0:
            arrival.tree = &self.trees[group]
            if before == NULL or prefix_of(&before.target.slot) != prefix_of(&arrival.target.slot):
                arrival.leaf, arrival.levels = arrival.tree.root, arrival.tree.depth
                arrival.count_seen = arrival.tree.count

    cdef int admit(self, Arrival* arrival) except -1:
        cdef const Cell* cell = &arrival.cell
        cdef size_t lead = sizeof(Tally) if has_tally(cell) else 0
        cdef uint8_t* record = <uint8_t*>allocate(&self.arena, lead + packed_size(cell)) + lead
        cdef Node* leaf = arrival.leaf
        cdef int group
        memcpy(record, cell.row.data - sizeof(Header), packed_size(cell))
        arrival.target.slot.record = record
        if cell.op == DELETE_ROW:
            for group in range(self.group_count):
                add(&self.trees[group], self.leaf_with_room(&self.trees[group], &arrival.target), &arrival.target)
        elif arrival.tree and leaf == NULL and follows_last(arrival.tree, &arrival.target):
            add_at(arrival.tree, arrival.tree.last_leaf, arrival.tree.last_at + 1, &arrival.target)
        elif arrival.tree:
            if leaf == NULL or leaf.split_at >= arrival.count_seen:
                leaf = arrival.tree.last_leaf if is_leaf_for(arrival.tree.last_leaf, &arrival.target) else NULL
            if leaf == NULL or leaf.count == FANOUT:
                leaf = self.leaf_with_room(arrival.tree, &arrival.target)
            add(arrival.tree, leaf, &arrival.target)
        if self.terms is not None:
            self.terms.add(cell, <size_t>record)
        self.cells, self.deletes = self.cells + 1, self.deletes + (cell.op <= DELETE_VERSION)
        self.key_bytes += cell.row.size + cell.qualifier.size
        self.value_bytes += cell.value.size
        self.first_revision = min(self.first_revision or cell.revision, cell.revision)
        self.last_revision = max(self.last_revision, cell.revision)
        return 0

    cdef Node* new_node(self, bint is_branch) except NULL:
        cdef Node* node = <Node*>allocate(&self.arena, sizeof(Branch) if is_branch else sizeof(Node))
        node.count, node.next, node.split_at = 0, NULL, 0
        return node

    cdef Node* leaf_with_room(self, Tree* tree, const Target* target) except NULL:
        """Full nodes are split on the way down, so that a parent always has room."""
        cdef Branch* branch
        cdef Node* node
        cdef int depth, at
        if tree.root == NULL:
            tree.root = self.new_node(False)
        if tree.root.count == FANOUT:
            branch = <Branch*>self.new_node(True)
            branch.children[0] = tree.root
            tree.root, tree.depth = &branch.node, tree.depth + 1
        node = tree.root
        for depth in range(tree.depth, 0, -1):
            branch, at = <Branch*>node, search(node, target)
            if branch.children[at].count == FANOUT:
                branch.children[at].split_at = tree.count
                self.split(branch, at, depth > 1)
                at += compare_slot(&node.slots[at], target) < 0
            node = branch.children[at]
        return node

    cdef int split(self, Branch* parent, int at, bint is_branch) except -1:
        cdef Node* left = parent.children[at]
        cdef Node* right = self.new_node(is_branch)
        cdef int moved_from = FANOUT // 2 + is_branch  # a branch gives its middle slot up; a leaf keeps a copy
        left.count, right.count = FANOUT // 2, FANOUT - moved_from
        memcpy(right.slots, &left.slots[moved_from], right.count * sizeof(Slot))
        if is_branch:
            memcpy((<Branch*>right).children, &(<Branch*>left).children[moved_from], (right.count + 1) * sizeof(Node*))
        else:
            right.next, left.next = left.next, right
        memmove(&parent.children[at + 2], &parent.children[at + 1], (parent.node.count - at) * sizeof(Node*))
        parent.children[at + 1] = right
        put_slot(&parent.node, at, left.slots[FANOUT // 2])
        return 0


@cython.final
cdef class CacheCursor(Cursor):
    cdef CellCache cache
    cdef Tree* tree
    cdef Node* leaf
    cdef int at
    cdef uint64_t count_seen  # if the tree has grown since, `leaf` and `at` are stale
    cdef const uint8_t* record  # of `cell`
    cdef uint64_t amount  # the value of `cell` after a leap

    cdef void advance(self) noexcept nogil:
        cdef Target target
        if self.count_seen != self.tree.count:
            target = target_for(&self.cell, False)
            self.leaf = find(self.tree, &target, &self.at)
        self.at += 1
        self.settle()

    cdef void seek(self, const Cell* key) noexcept nogil:
        cdef Target target = target_for(key, True)
        self.leaf = find(self.tree, &target, &self.at)
        self.settle()

    cdef bint leap(self, int64_t until, int64_t timestamp) noexcept nogil:
        if not has_tally(&self.cell):
            return False
        cdef const Tally* earlier = tally_of(self.record)
        cdef Cell cell = self.cell
        cell.revision = min(until, earlier.first.last_revision)
        if cell.revision <= self.cell.revision or earlier.greatest_timestamp > timestamp:
            return False
        cell.revision += 1
        cdef Target target = target_for(&cell, False)
        cdef Node* leaf = leaf_for(self.tree, &target)
        cdef int at = max(search(leaf, &target) - 1, 0)
        cdef const uint8_t* record = leaf.slots[at].record
        view_cell(record, &cell)
        if cell.revision <= self.cell.revision or not has_tally(&cell):
            return False
        sum_since(&cell, tally_of(record), earlier, &self.amount)
        self.cell, self.record, self.leaf, self.at, self.count_seen = cell, record, leaf, at, self.tree.count
        return True

    cdef void settle(self) noexcept nogil:
        self.count_seen = self.tree.count
        while self.leaf:
            if self.at == self.leaf.count:
                self.leaf, self.at = self.leaf.next, 0
                if self.leaf and self.leaf.next:
                    prefetch_node(self.leaf.next)
            elif (<const Header*>self.leaf.slots[self.at].record).retracted:
                self.at += 1
            else:
                prefetch_record(self.leaf, self.at + PREFETCH_SLOTS)
                self.record = self.leaf.slots[self.at].record
                view_cell(self.record, &self.cell)
                self.state = READY
                return
        self.state = DONE


cdef inline Target target_for(const Cell* cell, bint by_column) noexcept nogil:
    cdef uint64_t prefix[2]
    cdef Target target
    prefix[0] = prefix[1] = 0
    if cell.row.size >= sizeof(prefix):
        memcpy(prefix, cell.row.data, sizeof(prefix))
    elif cell.row.size:
        memcpy(prefix, cell.row.data, cell.row.size)
    target.slot.high, target.slot.low = __builtin_bswap64(prefix[0]), __builtin_bswap64(prefix[1])
    target.slot.record, target.cell, target.by_column = NULL, cell, by_column
    return target


cdef inline int compare_slot(const Slot* slot, const Target* target) noexcept nogil:
    cdef Cell cell
    if slot.high != target.slot.high:
        return -1 if slot.high < target.slot.high else 1
    if slot.low != target.slot.low:
        return -1 if slot.low < target.slot.low else 1
    view_cell(slot.record, &cell)
    return compare_columns(&cell, target.cell) if target.by_column else compare_cells(&cell, target.cell)


cdef inline uint128_t prefix_of(const Slot* slot) noexcept nogil:
    return <uint128_t>slot.high << 64 | slot.low


cdef inline int search(const Node* node, const Target* target) noexcept nogil:
    """Return how many slots sort before the target."""
    cdef uint128_t prefix = prefix_of(&target.slot)
    cdef int low = 0, high = node.count, middle, left = node.count
    while left > 1:  # by prefix alone, and branch-free, since half the branches would be mispredicted
        middle = left >> 1
        low += middle & -<int>(prefix_of(&node.slots[low + middle - 1]) < prefix)
        left -= middle
    if left:
        low += prefix_of(&node.slots[low]) < prefix
    if low == high or prefix_of(&node.slots[low]) != prefix:
        return low
    while low < high:
        middle = (low + high) >> 1
        if compare_slot(&node.slots[middle], target) < 0:
            low = middle + 1
        else:
            high = middle
    return low


cdef Node* leaf_for(const Tree* tree, const Target* target) noexcept nogil:
    """Return the last leaf that starts before the target, or else the first; NULL if there is none."""
    cdef Node* node = tree.root
    for _ in range(tree.depth):
        node = (<Branch*>node).children[search(node, target)]
        prefetch_node(node)
    return node


cdef bint descend(Arrival* arrivals, int count) noexcept nogil:
    """Take each arrival one level down, and return whether any has further to go. The CPU overlaps these searches."""
    cdef const Node* fetched = NULL
    cdef Arrival* arrival
    cdef int number, levels = 0
    for number in range(count):
        arrival = &arrivals[number]
        if arrival.levels:
            arrival.leaf = (<Branch*>arrival.leaf).children[search(arrival.leaf, &arrival.target)]
            arrival.levels -= 1
            levels |= arrival.levels
            if arrival.leaf != fetched:
                fetched = arrival.leaf
                prefetch_node(fetched)
    return levels != 0


cdef inline bint is_leaf_for(const Node* leaf, const Target* target) noexcept nogil:
    if leaf == NULL or compare_slot(&leaf.slots[0], target) >= 0:
        return False
    return leaf.next == NULL or compare_slot(&leaf.next.slots[0], target) >= 0


cdef inline bint follows_last(const Tree* tree, const Target* target) noexcept nogil:
    """Whether the target belongs just after the slot that came last, in a leaf that has room for it."""
    cdef const Node* leaf = tree.last_leaf
    cdef int at = tree.last_at + 1
    if leaf == NULL or leaf.count == FANOUT or compare_slot(&leaf.slots[at - 1], target) >= 0:
        return False
    if at == leaf.count:
        leaf, at = leaf.next, 0
    return leaf == NULL or compare_slot(&leaf.slots[at], target) >= 0


cdef Node* find(const Tree* tree, const Target* target, int* at) noexcept nogil:
    """Return the leaf and index of the first slot at or after the target, or NULL."""
    cdef Node* node = leaf_for(tree, target)
    if node == NULL:
        return NULL
    at[0] = search(node, target)
    if at[0] < node.count:
        return node
    at[0] = 0
    return node.next


cdef const Slot* count_back(Node* node, int depth, const Target* target, int64_t* count) noexcept nogil:
    """Step back `count` slots from the target (or the node's end). If too few, lower `count` and return NULL."""
    cdef int at = search(node, target) if target else node.count, child
    cdef const Slot* slot
    if depth == 0:
        count[0] -= at
        return &node.slots[-count[0]] if count[0] <= 0 else NULL
    for child in range(at, -1, -1):
        slot = count_back((<Branch*>node).children[child], depth - 1, target if child == at else NULL, count)
        if slot:
            return slot
    return NULL


cdef inline void add(Tree* tree, Node* leaf, const Target* target) noexcept nogil:
    add_at(tree, leaf, search(leaf, target), target)


cdef inline void add_at(Tree* tree, Node* leaf, int at, const Target* target) noexcept nogil:
    if has_tally(target.cell):
        start_tally(tally_of(target.slot.record), target.cell, streak_at(&leaf.slots[at - 1], target) if at else NULL)
    put_slot(leaf, at, target.slot)
    tree.count, tree.last_leaf, tree.last_at = tree.count + 1, leaf, at


cdef inline const Tally* streak_at(const Slot* slot, const Target* target) noexcept nogil:
    """Return the tally of a slot, if it ends a streak on the target's column."""
    cdef Cell cell
    view_cell(slot.record, &cell)
    if not has_tally(&cell) or compare_columns(&cell, target.cell):
        return NULL
    return tally_of(slot.record) if tally_of(slot.record).first.last_revision == cell.revision else NULL


cdef inline void put_slot(Node* node, int at, Slot slot) noexcept nogil:
    memmove(&node.slots[at + 1], &node.slots[at], (node.count - at) * sizeof(Slot))
    node.slots[at] = slot
    node.count += 1


cdef inline void prefetch_node(const Node* node) noexcept nogil:
    cdef size_t line
    for line in range((sizeof(Node) + 63) // 64):
        prefetch(<const uint8_t*>node + 64 * line)


cdef inline void prefetch_record(const Node* leaf, int at) noexcept nogil:
    if at >= leaf.count:
        leaf, at = leaf.next, at - leaf.count
    if leaf and at < leaf.count:
        prefetch(leaf.slots[at].record)
        prefetch(leaf.slots[at].record + 64)
        prefetch(leaf.slots[at].record + 128)
