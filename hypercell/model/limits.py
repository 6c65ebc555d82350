"""The limits on what users send."""

KIB = 1024
MIB = 1024 * KIB

MAX_KEY_BYTES = 64 * KIB  # a row key, or a qualifier
MAX_VALUE_BYTES = 64 * MIB
MAX_FRAME_BYTES = 256 * MIB  # a Thrift frame, or one unpaged reply
MAX_BATCH_BYTES = 768 * MIB  # the cells of one call, packed, with each repeated row key spelled out
MAX_PATH_BYTES = 1024  # of a namespace or a table
MAX_NESTING = 64  # of Thrift structs and containers
MAX_STATEMENT_BYTES = 16 * MIB
MAX_HANDLES = 100_000  # per client address
MAX_FAMILIES = 255  # per table, counting dropped ones
MAX_PREDICATES = 32
MAX_CONDITIONS = 100  # of one conditional write
MAX_CHECKED_CELLS = 10_000  # that one check-and-put writes
