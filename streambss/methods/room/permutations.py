"""Give each talker the same output in every bin.

A fit may settle with whole bands exchanged. A talker leads the others at much the same times in every
band, so the outputs' shares of the power tell which are the same talker.
"""

from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

BANDS = 24
STEADY = 0.3  # how much an output's mean share counts: in a monologue it is all that there is


def aligning_order(powers: np.ndarray, inertia: float) -> np.ndarray:
    """(K, bins): the output to put in each place, from powers (K, windows, bins).

    `inertia` is the correlation by which another order must beat the present one.
    """
    count, _, bins = powers.shape
    shares = powers / (powers.sum(axis=0) + np.float32(1e-30))
    shares -= shares.mean(axis=0)
    shares -= (1 - STEADY) * shares.mean(axis=1, keepdims=True)
    shares /= np.sqrt(np.einsum("ktf,ktf->f", shares, shares)) + np.float32(1e-30)
    order, staying = np.tile(np.arange(count)[:, None], bins), (inertia + 1e-9) / count * np.eye(count)
    edges = np.unique(np.r_[0, bins * np.linspace(0.1, 1, BANDS) ** 2].astype(int))
    bands = list(map(slice, edges[:-1], edges[1:]))

    def centre(band: slice) -> np.ndarray:
        places = order[:, None, band] == np.arange(count)[:, None]
        return _unit((shares[..., band] @ places.transpose(1, 2, 0).astype(np.float32)).sum(axis=0).T)

    def fit_bins(centres: list[np.ndarray]) -> None:
        likeness = np.concatenate(
            [own @ shares[..., band] for band, own in zip(bands, centres, strict=True)], axis=2
        )
        _exchange(order, likeness + staying[..., None])

    fit_bins([centre(band) for band in bands])
    centres, first = [centre(band) for band in bands], int(np.searchsorted(edges, bins // 8))
    whole = centres[first].copy()
    for k in sorted(range(len(bands)), key=lambda k: abs(k - first))[1:]:  # from where speech is strong
        guide = _unit(_unit(whole) + centres[k - 1 if k > first else k + 1])
        turn = linear_sum_assignment(guide @ centres[k].T + staying, maximize=True)[1]
        order[:, bands[k]], centres[k] = order[turn, bands[k]], centres[k][turn]
        whole += centres[k]
    fit_bins([_unit(own + _unit(whole)) for own in centres])
    return order


def _exchange(order: np.ndarray, likeness: np.ndarray) -> None:
    """Pairs in each bin, while that helps. `likeness` is (outputs, places, bins)."""
    count, every = len(order), np.arange(order.shape[1])
    for i, j in list(combinations(range(count), 2)) * (count - 1):
        a, b = likeness[order[i], :, every].T, likeness[order[j], :, every].T
        better = a[j] + b[i] > a[i] + b[j]
        order[i, better], order[j, better] = order[j, better], order[i, better]


def _unit(values: np.ndarray) -> np.ndarray:
    return values / (np.linalg.norm(values) + np.float32(1e-30))
