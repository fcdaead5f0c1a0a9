"""Match the sources of a new model to those of the last, so that each keeps its name."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from streambss.core.numerics.linear import nearest_orthonormal, standardised
from streambss.core.sources import Sources, axes_of

SHARES = (0.7, 0.3)  # the weights of the loadings and of the trajectory in the similarity of two sources
SAME_SOURCE = 0.6  # the least similarity for a match, when the number or dimensions of the sources changed


class SourceDescriptors(NamedTuple):
    """What is compared to recognise a source in another model."""

    sigma: np.ndarray  # (rows, N), evaluated on the same rows for both models
    sources: Sources
    loadings: np.ndarray  # (N, features): the covariance of standardised σ with the features, at fit time


class Correspondence(NamedTuple):
    source: int  # its index in the new model
    rotation: np.ndarray  # (d, d) orthogonal Procrustes solution: aligns its coordinates with the old ones


def loadings_of(sigma: np.ndarray, features: np.ndarray) -> np.ndarray:
    return standardised(sigma).T @ (features - features.mean(axis=0)) / len(sigma)


def correspondences(
    new: SourceDescriptors, old: SourceDescriptors, units: np.ndarray, shares: tuple[float, float] = SHARES
) -> dict[int, Correspondence]:
    """For each old source that survives, in order, the new source that matches it (linear assignment).

    Loadings weigh more than trajectories. Once a source has joined or left, the features leave the surface
    that the old map was fitted on, and that map may follow the newcomer better than its own source.
    """

    def signatures(descriptors: SourceDescriptors) -> list[np.ndarray]:
        parts = (descriptors.loadings / units, standardised(descriptors.sigma).T)
        return [
            np.hstack(
                [
                    share**0.5 * part[own] / (np.linalg.norm(part[own]) + 1e-300)
                    for part, share in zip(parts, shares, strict=True)
                ]
            )
            for own in axes_of(descriptors.sources)
        ]

    before, after = signatures(old), signatures(new)
    similarity = np.array([[_overlap(a, b) for b in after] for a in before])
    least = 0 if sorted(new.sources) == sorted(old.sources) else SAME_SOURCE
    return {
        int(was): Correspondence(int(now), nearest_orthonormal(after[now] @ before[was].T))
        for was, now in zip(*linear_sum_assignment(similarity, maximize=True), strict=True)
        if similarity[was, now] >= least
    }


def _overlap(a: np.ndarray, b: np.ndarray) -> float:
    """The most that any rotation of one source's signature has in common with another's."""
    if len(a) != len(b):
        return -9
    return abs(np.vdot(a, b)) if len(a) == 1 else float(np.linalg.norm(b @ a.T, "nuc"))
