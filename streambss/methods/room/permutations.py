"""Permutation alignment: give each talker the same output in every frequency bin.

A fit may converge with whole bands swapped between outputs. A talker dominates at much the same times in
every band, so correlating the outputs' power ratios over time shows which belong to the same talker. Bins are
aligned within each band, then the bands with each other, then the bins again.
"""

from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

BANDS = 24  # narrower at low frequencies
MEAN_WEIGHT = 0.3  # the weight of an output's time-averaged power ratio, the only cue in a monologue


def aligning_order(powers: np.ndarray, inertia: float) -> np.ndarray:
    """(K, bins): the old output to put in each position, from powers (K, windows, bins).

    `inertia` is the correlation by which another order must beat the present one.
    """
    count, _, bins = powers.shape
    shares = powers / (powers.sum(axis=0) + np.float32(1e-30))
    shares -= shares.mean(axis=0)
    shares -= (1 - MEAN_WEIGHT) * shares.mean(axis=1, keepdims=True)
    shares /= np.sqrt(np.einsum("ktf,ktf->f", shares, shares)) + np.float32(1e-30)
    order, keep_bonus = np.tile(np.arange(count)[:, None], bins), (inertia + 1e-9) / count * np.eye(count)
    edges = np.unique(np.r_[0, bins * np.linspace(0.1, 1, BANDS) ** 2].astype(int))
    bands = list(map(slice, edges[:-1], edges[1:]))

    def centroid(band: slice) -> np.ndarray:
        places = order[:, None, band] == np.arange(count)[:, None]
        return _unit((shares[..., band] @ places.transpose(1, 2, 0).astype(np.float32)).sum(axis=0).T)

    def align_bins(centroids: list[np.ndarray]) -> None:
        similarity = np.concatenate(
            [own @ shares[..., band] for band, own in zip(bands, centroids, strict=True)], axis=2
        )
        _swap_pairs(order, similarity + keep_bonus[..., None])

    align_bins([centroid(band) for band in bands])
    centroids, first = [centroid(band) for band in bands], int(np.searchsorted(edges, bins // 8))
    whole = centroids[first].copy()
    # Work outwards from a low band, where speech is strong.
    for k in sorted(range(len(bands)), key=lambda k: abs(k - first))[1:]:
        guide = _unit(_unit(whole) + centroids[k - 1 if k > first else k + 1])
        permutation = linear_sum_assignment(guide @ centroids[k].T + keep_bonus, maximize=True)[1]
        order[:, bands[k]], centroids[k] = order[permutation, bands[k]], centroids[k][permutation]
        whole += centroids[k]
    align_bins([_unit(own + _unit(whole)) for own in centroids])
    return order


def _swap_pairs(order: np.ndarray, similarity: np.ndarray) -> None:
    """Improve `order` in place, by greedy swaps in each bin. `similarity` is (outputs, positions, bins)."""
    count, every = len(order), np.arange(order.shape[1])
    for i, j in list(combinations(range(count), 2)) * (count - 1):
        a, b = similarity[order[i], :, every].T, similarity[order[j], :, every].T
        better = a[j] + b[i] > a[i] + b[j]
        order[i, better], order[j, better] = order[j, better], order[i, better]


def _unit(values: np.ndarray) -> np.ndarray:
    return values / (np.linalg.norm(values) + np.float32(1e-30))
