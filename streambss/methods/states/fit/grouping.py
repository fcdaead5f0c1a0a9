"""Group the coordinates into sources: the partitions of step 4 in the paper's appendix.

The paper tries every partition. Here all coordinates are first made as independent as possible, and those
that stay dependent are joined. That gives the finest partition at once, so no group splits further.
"""

from itertools import permutations

import numpy as np
from scipy.sparse.csgraph import connected_components

from streambss.core.sources import Sources, axes_of, cross_pairs
from streambss.methods.states.verdict.factorisation import Dependence

# A pair is joined if its dependence exceeds this by two standard errors, which a poor map alone seldom
# causes.
COUPLED = 0.2

PairDependences = dict[tuple[int, int], Dependence]
Groups = list[list[int]]


def is_coupled(found: Dependence) -> bool:
    return found.excess - 2 * found.error > COUPLED


def coupled_groups(pairwise: PairDependences, dimensions: int) -> Groups:
    """The connected components of the graph of coupled coordinates, largest first."""
    linked = np.zeros((dimensions, dimensions), np.bool_)
    for pair, found in pairwise.items():
        linked[pair] = is_coupled(found)
    count, labels = connected_components(linked, directed=False)
    return sorted((np.flatnonzero(labels == k).tolist() for k in range(count)), key=len, reverse=True)


def best_groups(pairwise: PairDependences, *shapes: Sources) -> Groups:
    """The groups, with the sizes of one of `shapes`, that have the least dependence between them."""

    def cost(choice: tuple[Sources, tuple[int, ...]]) -> float:
        shape, order = choice
        return sum(pairwise[min(order[i], order[j]), max(order[i], order[j])].excess for i, j in pairs[shape])

    pairs = {shape: cross_pairs(shape) for shape in shapes}
    shape, order = min(((s, order) for s in shapes for order in permutations(range(sum(s)))), key=cost)
    return [sorted(order[k] for k in axes) for axes in axes_of(shape)]


def best_split(pairwise: PairDependences, dimensions: int) -> Groups:
    """The split into two groups that has the least dependence between them."""
    return best_groups(pairwise, *((dimensions - size, size) for size in range(1, dimensions // 2 + 1)))
