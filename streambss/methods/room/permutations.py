"""Each bin is unmixed by itself, so its outputs come in any order. This puts them in one order.

A source leads in all its bins at much the same times (Sawada's clustering of power ratios).
"""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import linear_sum_assignment

NEIGHBOURS = 25  # bins, or about 500 Hz
GROUP_BINS = 4
CHAIN_DECAY = 0.85  # a group, so that it is matched to the 600 Hz below it
ROUNDS = 3


def activities(powers: np.ndarray) -> np.ndarray:
    """Each output's share of a bin's power, less its mean over time: (bins, outputs, t)."""
    shares = (powers / (powers.sum(axis=0) + np.float32(1e-30))).transpose(1, 0, 2)
    return np.ascontiguousarray(shares - shares.mean(axis=2, keepdims=True))


def agreement(activity: np.ndarray, top: int) -> np.ndarray:
    """[f, k, j]: how output k of bin f goes with output j of the bins near it, and of all below `top`."""
    centroids = activity[:top].mean(axis=0) + uniform_filter1d(activity, NEIGHBOURS, axis=0)
    return (activity @ centroids.mT).astype(float)


def best_orders(scores: np.ndarray) -> np.ndarray:
    """For each bin, the output that should take each place: (bins, outputs)."""
    orders = np.tile(np.arange(scores.shape[1]), (len(scores), 1))
    for f in np.flatnonzero((scores.argmax(axis=1) != orders).any(axis=1)):
        orders[f] = linear_sum_assignment(scores[f].T, maximize=True)[1]
    return orders


def aligned_orders(powers: np.ndarray, earlier: np.ndarray | None, top: int) -> np.ndarray:
    """`best_orders` by the agreement in `powers` (outputs, bins, t), added to an `earlier` one."""
    activity, bins = activities(powers), np.arange(powers.shape[1])[:, None]
    if earlier is not None:
        return best_orders(agreement(activity, top) + earlier)
    orders = np.tile(np.arange(len(powers)), (len(bins), 1))
    for step in range(ROUNDS):
        ordered = activity[bins, orders]
        orders = orders[bins, _chained_orders(ordered) if step == 1 else best_orders(agreement(ordered, top))]
    return orders


def _chained_orders(activity: np.ndarray) -> np.ndarray:
    """Order each group of bins by the groups below it.

    A whole band that is exchanged agrees with its own neighbours, so only this finds it.
    """
    groups = np.add.reduceat(activity, np.arange(0, len(activity), GROUP_BINS))
    below, orders = groups[0], []
    for group in groups:
        orders.append(linear_sum_assignment(below @ group.T, maximize=True)[1])
        below = CHAIN_DECAY * below + group[orders[-1]]
    return np.repeat(orders, GROUP_BINS, axis=0)[: len(activity)]
