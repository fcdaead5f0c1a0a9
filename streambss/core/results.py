"""What some methods report besides σ."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

FAINT = 2.0  # signal over noise variance, per cell, below which the map has no shape to judge
THICK = 0.15  # the share of the signal that may lie off a manifold


@dataclass(frozen=True)
class InvariantMap:
    """A source's 3d invariants in every cell, for d dimensions, and step 5's finding."""

    values: np.ndarray  # (cells, 3d): I_kkk, I_kkkk, I_kkkkk (eqs. 13-14) for each of its indices k
    axes: tuple[int, ...]  # of the chart, which the cells divide: the source's own and one more
    positions: np.ndarray  # (cells, axes)
    along: np.ndarray  # (cells, d) place on the best d-dimensional manifold through the values
    signal_to_noise: float  # variance over the state space against variance from sampling
    off_manifold: float  # the share of that signal which the manifold misses

    @property
    def shape(self) -> str:
        """`curve` or `manifold`, as separability requires; `thick`; or `flat`: no evidence either way."""
        if self.signal_to_noise < FAINT * self.along.shape[1]:
            return "flat"
        if self.off_manifold >= THICK:
            return "thick"
        return "curve" if self.along.shape[1] == 1 else "manifold"


@dataclass(frozen=True)
class LinearSources:
    exist: bool
    unmixing: np.ndarray | None  # (N, measurements): ŝ = (x − offset) @ unmixing.T, in σ's columns
    offset: np.ndarray | None  # (measurements,)
    leak: float  # the share of σ's variance that the best ŝ of its own source misses, and others explain
    dependence: float  # between the sources of that ŝ


class Finding(StrEnum):
    LEARNING = "learning"
    MATCHED = "matched"
    AMBIGUOUS = "ambiguous"
    UNMATCHED = "unmatched"
