"""Match the sources of a new model to those of the last, so that each keeps its name."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from streambss.core.numerics.linear import nearest_turn, standardised
from streambss.core.sources import Sources, axes_of

SHARES = (0.7, 0.3)  # of the loadings and of the trajectory, in the likeness of two sources
SAME_SOURCE = 0.6  # the least likeness by which a source is known again when the others change


class SourceDescriptors(NamedTuple):
    """What sources are known again by."""

    sigma: np.ndarray  # (rows, N), at the same rows for all that are compared
    sources: Sources
    loadings: np.ndarray  # (N, width): how the features varied with σ, when it was fitted


class Correspondence(NamedTuple):
    source: int
    turn: np.ndarray  # (d, d): brings its coordinates to the old directions


def loadings_of(sigma: np.ndarray, features: np.ndarray) -> np.ndarray:
    return standardised(sigma).T @ (features - features.mean(axis=0)) / len(sigma)


def correspondences(
    new: SourceDescriptors, old: SourceDescriptors, units: np.ndarray
) -> dict[int, Correspondence]:
    """For each old source that survives, in order, the new one that it is.

    Loadings count most. Once a source has joined or left, the old map is off its surface, and may
    follow the newcomer better than the source that it was made for.
    """

    def signatures(descriptors: SourceDescriptors) -> list[np.ndarray]:
        parts = (descriptors.loadings / units, standardised(descriptors.sigma).T)
        return [
            np.hstack(
                [
                    share**0.5 * part[own] / np.linalg.norm(part[own])
                    for part, share in zip(parts, SHARES, strict=True)
                ]
            )
            for own in axes_of(descriptors.sources)
        ]

    before, after = signatures(old), signatures(new)
    likeness = np.array(
        [[np.linalg.norm(b @ a.T, "nuc") if len(a) == len(b) else -9 for b in after] for a in before]
    )
    least = 0 if sorted(new.sources) == sorted(old.sources) else SAME_SOURCE
    return {
        int(was): Correspondence(int(now), nearest_turn(after[now] @ before[was].T))
        for was, now in zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
        if likeness[was, now] >= least
    }
