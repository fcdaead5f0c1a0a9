"""Which coordinates make one source: the partitions of the appendix's step 4.

The paper tries every partition. Here all coordinates are first pulled apart as far as they go, and
those that stay tied are joined. That gives the finest partition at once, so no group splits further.
"""

from itertools import permutations

import numpy as np
from scipy.sparse.csgraph import connected_components

from streambss.core.sources import Sources, axes_of, cross_pairs
from streambss.methods.states.verdict.factorisation import Dependence

TIED = 0.2  # dependence, after its margin of errors, that a poor map alone seldom leaves

Ties = dict[tuple[int, int], Dependence]
Groups = list[list[int]]


def is_tied(found: Dependence) -> bool:
    return found.excess - 2 * found.error > TIED


def tied_groups(ties: Ties, dimensions: int) -> Groups:
    """The coordinates that chains of ties connect, largest group first."""
    linked = np.zeros((dimensions, dimensions), np.bool_)
    for pair, found in ties.items():
        linked[pair] = is_tied(found)
    count, labels = connected_components(linked, directed=False)
    return sorted((np.flatnonzero(labels == k).tolist() for k in range(count)), key=len, reverse=True)


def best_groups(ties: Ties, *shapes: Sources) -> Groups:
    """The groups, with the sizes of one of `shapes`, that have the least dependence between them."""

    def cost(choice: tuple[Sources, tuple[int, ...]]) -> float:
        shape, order = choice
        return sum(ties[min(order[i], order[j]), max(order[i], order[j])].excess for i, j in pairs[shape])

    pairs = {shape: cross_pairs(shape) for shape in shapes}
    shape, order = min(((s, order) for s in shapes for order in permutations(range(sum(s)))), key=cost)
    return [sorted(order[k] for k in axes) for axes in axes_of(shape)]


def weakest_cut(ties: Ties, dimensions: int) -> Groups:
    """The two groups that come closest to being sources."""
    return best_groups(ties, *((dimensions - size, size) for size in range(1, dimensions // 2 + 1)))
