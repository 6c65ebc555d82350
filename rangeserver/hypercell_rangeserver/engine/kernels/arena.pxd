# Memory that is handed out in small pieces, never moves, and is freed all at once.
# An empty arena is all zeroes, but for its `spares`.

from libc.stdint cimport uint8_t
from libc.stdlib cimport free, malloc
from posix.mman cimport (
    MADV_HUGEPAGE, MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, madvise, mmap, munmap,
)


cdef enum:
    LEAST_CHUNK_BYTES = 4096
    HUGE_PAGE_BYTES = 2 * 1024 * 1024  # the largest chunk; reads at random are much faster on such pages


cdef struct Chunk:
    Chunk* earlier
    size_t is_huge_page


cdef struct Spares:  # huge pages that have been touched: the first touch can take milliseconds in a virtual machine
    Chunk* newest
    size_t count


cdef struct Arena:
    Spares* spares
    Chunk* newest
    uint8_t* room
    size_t room_size
    size_t size  # bytes taken from the system


cdef inline void* allocate(Arena* arena, size_t size) except NULL:
    cdef size_t chunk_size
    size = (size + 7) & ~<size_t>7
    if size > arena.room_size:
        chunk_size = min(max(arena.size // 4, <size_t>LEAST_CHUNK_BYTES), <size_t>HUGE_PAGE_BYTES)
        if size > chunk_size // 8:  # gets a chunk of its own, so that little room is ever wasted
            return add_chunk(arena, sizeof(Chunk) + size)
        arena.room, arena.room_size = add_chunk(arena, chunk_size), chunk_size - sizeof(Chunk)
    arena.room += size
    arena.room_size -= size
    return arena.room - size


cdef inline uint8_t* add_chunk(Arena* arena, size_t size) except NULL:
    cdef Chunk* chunk = <Chunk*>(huge_page(arena.spares) if size == HUGE_PAGE_BYTES else malloc(size))
    if chunk == NULL:
        raise MemoryError()
    chunk.earlier, chunk.is_huge_page = arena.newest, size == HUGE_PAGE_BYTES
    arena.newest = chunk
    arena.size += size
    return <uint8_t*>(chunk + 1)


cdef inline void* huge_page(Spares* spares) noexcept:
    cdef Chunk* page = spares.newest
    if page == NULL:
        return map_huge_page()
    spares.newest, spares.count = page.earlier, spares.count - 1
    return page


cdef inline void add_spare(Spares* spares, void* page) noexcept:
    (<Chunk*>page).earlier = spares.newest
    spares.newest, spares.count = <Chunk*>page, spares.count + 1


cdef inline void* touched_page() noexcept nogil:
    cdef uint8_t* page = <uint8_t*>map_huge_page()
    cdef int small_page
    for small_page in range(HUGE_PAGE_BYTES // LEAST_CHUNK_BYTES if page else 0):
        page[small_page * LEAST_CHUNK_BYTES] = 0
    return page


cdef inline void* map_huge_page() noexcept nogil:
    """A huge page must be aligned, so map two and give the edges back."""
    cdef void* mapped = mmap(NULL, 2 * HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    if mapped == MAP_FAILED:
        return NULL
    cdef size_t lead = (0 - <size_t>mapped) % HUGE_PAGE_BYTES
    cdef uint8_t* page = <uint8_t*>mapped + lead
    if lead:
        munmap(mapped, lead)
    munmap(page + HUGE_PAGE_BYTES, HUGE_PAGE_BYTES - lead)
    madvise(page, HUGE_PAGE_BYTES, MADV_HUGEPAGE)  # only a hint
    return page


cdef inline void free_arena(Arena* arena) noexcept:
    cdef Chunk* chunk
    while arena.newest:
        chunk, arena.newest = arena.newest, arena.newest.earlier
        if chunk.is_huge_page:
            munmap(chunk, HUGE_PAGE_BYTES)
        else:
            free(chunk)
