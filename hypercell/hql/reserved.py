"""The words that need quotes as names. Only these spellings are reserved."""

RESERVED = frozenset(
    [
        *(
            spell(word)
            for word in ("access", "group", "from", "into", "table")
            for spell in (str, str.upper, str.title)
        ),
        *("cells", "value", "regexp", "maintenance", "index", "qualifier"),
        *("CELLS", "VALUE", "REGEXP", "MAINTENANCE", "INDEX", "QUALIFIER"),
        *("start_time", "START_TIME", "Start_Time", "Start_time", "end_time", "END_TIME", "End_Time", "End_time"),
        *("NAMESPACE", "Namespace", "wait", "FOR"),
    ]
)
