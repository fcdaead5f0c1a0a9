"""Give each talker the same output in every bin.

A fit may settle with whole bands exchanged. A talker leads the others at much the same times in every
band, so the outputs' shares of the power tell which are the same talker.
"""

from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

BANDS = 24
STEADY = 0.3  # how much an output's mean share counts: in a monologue it is all that there is


def aligning_order(powers: np.ndarray) -> np.ndarray:
    """(K, bins): the output to put in each place, from powers (K, windows, bins)."""
    count, _, bins = powers.shape
    shares = powers / (powers.sum(axis=0) + np.float32(1e-30))
    shares -= shares.mean(axis=0)
    shares -= (1 - STEADY) * shares.mean(axis=1, keepdims=True)
    shares = np.ascontiguousarray(shares.transpose(2, 0, 1))
    order = np.tile(np.arange(count), (bins, 1))
    edges = np.unique(np.r_[0, bins * np.linspace(0.1, 1, BANDS) ** 2].astype(int))
    bands = list(map(slice, edges[:-1], edges[1:]))

    def centre(band: slice) -> np.ndarray:
        total = np.take_along_axis(shares[band], order[band, :, None], axis=1).sum(axis=0)
        return total / (np.linalg.norm(total) + 1e-30)

    for band in bands:
        order[band] = _best_order(shares[band], centre(band))
    whole = np.zeros(shares.shape[1:], np.float32)
    for band in sorted(bands, key=lambda band: abs(band.start - bins // 8)):  # from where speech is strong
        own = centre(band)
        turn = linear_sum_assignment(whole @ own.T + 1e-9 * np.eye(count), maximize=True)[1]
        order[band] = order[band][:, turn]
        whole += own[turn]
    whole /= np.linalg.norm(whole) + 1e-30
    return np.vstack([_best_order(shares[band], centre(band) + whole) for band in bands]).T


def _best_order(shares: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """For each bin, by exchanging pairs while that helps."""
    bins, count, windows = shares.shape
    likeness = (shares.reshape(-1, windows) @ centres.T).reshape(bins, count, count)
    order, every = np.tile(np.arange(count), (bins, 1)), np.arange(bins)
    for i, j in list(combinations(range(count), 2)) * (count - 1):
        a, b = likeness[every, order[:, i]], likeness[every, order[:, j]]
        better = a[:, j] + b[:, i] > a[:, i] + b[:, j]
        order[better, i], order[better, j] = order[better, j], order[better, i]
    return order
