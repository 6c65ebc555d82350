from typing import TypeVar

_T = TypeVar("_T")

def mutation_parcels(
    mutations: list[bytes], tags: list[_T], ends: list[bytes]
) -> list[tuple[int, bool, bytes, list[_T]]]: ...
def each_mutation(packed: bytes) -> list[bytes]: ...
def lookup_parcels(
    lookups: list[tuple[bytes, bytes]], tags: list[_T], ends: list[bytes], most: int
) -> list[tuple[int, list[bytes], list[_T]]]: ...
