# How the requests of `typed/requests.py` travel to a range server, in the pieces of `varint.pxd`.
#
# A *mutation* is a packed cell (`cell.pxd`), so that it is routed as cells are. Its op is MUTATION, which is also its
# version: the batch log stores mutations. Its row is the partition's row key, its family has `MutationFlags`, and its
# value is a series of *items*, which are packed cells with no row. An item's timestamp is SERVER_TIMESTAMP or the
# write's, and its `order` is STARTS_STATEMENT in the first of a statement. The range server turns them into the cells
# of `fragment.pxd`. A mutation's own timestamp is 0, or 1 + the second by which its reads are to judge expiry.
#
#   op               qualifier                  value                         revision
#   the three there  as there                   as there
#   APPEND, PREPEND  the row's key | column id  one atom                      the list id, or 0
#   AT_INDEX         the row's key              one atom                      the index
#   DISCARD          the row's key              sized operands | a tombstone
#   INCREMENT        the row's key              one atom, with the amount
#   IF_EXISTS        the row's key                                            1 if it must exist, 0 if it must not
#   IF_TEST          the row's key              a test
#   REPORT                                      count | selectors
#
#   selector  column id | aspect | `PartKind` | optional first | optional last. A field's `first` is an i32.
#   test      selector | operator | `Analysis` | operands
#   operands  count | each as optional, in order, with null first. Those of DISCARD are in the order of their bytes.
#   query     `QueryFlags` | limit per partition | clustering columns of a group | now + 1, or 0 |
#             count | selector and function of each output | count | tests
#   read      limit | most bytes | count | sized start and end of each slice |
#             count | sized row key of each partition; or 0 | sized start | sized end |
#             optional row key, sized clustering key and results of the position to go on from

from libc.stdint cimport int64_t


cdef extern from *:
    const int64_t SERVER_TIMESTAMP "INT64_MIN"


cdef enum:  # ops
    MUTATION = 32
    APPEND = 33
    PREPEND = 34  # these come last first
    AT_INDEX = 35
    DISCARD = 36
    INCREMENT = 37
    IF_EXISTS = 38
    IF_TEST = 39
    REPORT = 40


cdef enum:
    STARTS_STATEMENT = 1


cdef enum MutationFlags:
    NEEDS_READ = 1
    IS_CONDITIONAL = 2


cdef enum QueryFlags:
    REVERSED = 1
    STATIC_ROWS = 2
    AGGREGATES = 4
    ONE_GROUP = 8


cdef enum PartKind:
    WHOLE
    ONE_ELEMENT
    SOME_ELEMENTS
    ONE_FIELD


# These three are the enums of `typed/requests.py`.

cdef enum Aspect:
    ITS_VALUE
    WRITETIME
    MAX_WRITETIME
    TTL
    TOKEN


cdef enum Operator:
    IN
    NE
    LT
    LE
    GT
    GE
    CONTAINS
    CONTAINS_KEY


cdef enum Function:
    FIRST
    COUNT_ROWS
    COUNT
    MIN
    MAX
    SUM
    AVG
