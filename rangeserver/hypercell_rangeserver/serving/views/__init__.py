"""Keeps materialized views equal to their queries.

    base_range   logs each write together with the updates to the views, and builds new views
    steps        makes and logs updates
    delivery     sends the logged updates to the views' ranges, and holds a write's answer until they are there
    view_ranges  finds and calls those ranges, and applies the updates there
    upkeep       starts that work for the ranges of this server

Three rules prevent deadlock. A flush, a split, a move or an ALTER never waits for a view: what is undelivered goes into
a change file. A write that waits for its views holds none of the memory for requests. And a view's range waits for
nothing but its own server's log and flushes.
"""
