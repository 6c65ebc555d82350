"""Chooses the sources of a read. It is compiled because a batch of point reads runs it for every row."""


def add_group_cursors(list cursors not None, view, group, families, bytes only_row, is_bulk):
    """Add a cursor for each of a group's sources that may hold these families. False if a store is not loaded yet."""
    counted = True  # in the block cache's statistics
    for store in view.stores[group.name]:
        if not store.loaded:
            return False
        if only_row is None or store.index.may_hold(only_row, families):
            cursors.append(store.cursor(counted, is_bulk, only_row or b""))
    for cache in view.caches:
        cursor = cache.cursor(group.number)
        if cursor is not None:
            cursors.append(cursor)
    return True
