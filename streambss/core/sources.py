"""Which columns belong to which source. `sources` lists each one's dimensions, in column order."""

from itertools import accumulate, combinations, pairwise

MOST_DIMENSIONS = 6  # of a chart
MOST_SOURCES = 64  # of a linear map

Sources = tuple[int, ...]


def axes_of(sources: Sources) -> list[list[int]]:
    """[[0, 1], [2]] for (2, 1)."""
    return [list(range(*ends)) for ends in pairwise(accumulate(sources, initial=0))]


def owners(sources: Sources) -> list[int]:
    """[0, 0, 1] for (2, 1)."""
    return [source for source, size in enumerate(sources) for _ in range(size)]


def cross_pairs(sources: Sources) -> list[tuple[int, int]]:
    """The pairs of columns that belong to different sources."""
    owner = owners(sources)
    return [(i, j) for i, j in combinations(range(len(owner)), 2) if owner[i] != owner[j]]
