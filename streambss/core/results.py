"""What some methods report besides σ."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.reference import Reference

LEAST_SIGNAL_TO_NOISE = 2.0  # for each of a source's dimensions; a weaker invariant map is `flat`
MOST_OFF_MANIFOLD = 0.15  # a map with this share of its signal off the manifold is `thick`


@dataclass(frozen=True)
class InvariantMap:
    """The 3 × d invariants of a d-dimensional source in every cell, and the result of the paper's step 5."""

    values: np.ndarray  # (cells, 3d): I_kkk, I_kkkk, I_kkkkk (eqs. 13-14) for each of its indices k
    axes: tuple[int, ...]  # the chart axes that the grid of cells covers: the source's own and one more
    positions: np.ndarray  # (cells, axes) each cell's mean position in the chart
    along: np.ndarray  # (cells, d) coordinates on the best d-dimensional manifold through the values
    signal_to_noise: float  # the invariants' variance across cells, over their sampling variance
    off_manifold: float  # the share of that signal which the manifold misses

    def to_arrays(self) -> Arrays:
        return {
            "values": self.values,
            "axes": self.axes,
            "positions": self.positions,
            "along": self.along,
            "signal_to_noise": self.signal_to_noise,
            "off_manifold": self.off_manifold,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader) -> Self:
        along, axes = saved.array("along", None, None), saved.integers("axes")
        cells, dimensions = along.shape
        return cls(
            values=saved.array("values", cells, 3 * dimensions),
            axes=axes,
            positions=saved.array("positions", cells, len(axes)),
            along=along,
            signal_to_noise=saved.number("signal_to_noise"),
            off_manifold=saved.number("off_manifold"),
        )

    @property
    def shape(self) -> str:
        """`curve` or `manifold`, as separability requires; `thick`; or `flat`: no evidence either way."""
        if self.signal_to_noise < LEAST_SIGNAL_TO_NOISE * self.along.shape[1]:
            return "flat"
        if self.off_manifold >= MOST_OFF_MANIFOLD:
            return "thick"
        return "curve" if self.along.shape[1] == 1 else "manifold"


@dataclass(frozen=True)
class LinearSources:
    """Whether a constant matrix separates the sources (eqs. 15-18 and 23-28), and that matrix if so."""

    exist: bool
    unmixing: np.ndarray | None  # (N, measurements): ŝ = (x − offset) @ unmixing.T, in σ's columns
    offset: np.ndarray | None  # (measurements,)
    leak: float  # the share of a source's σ that only the other sources' ŝ explains, for the worst source
    dependence: float  # the dependence between the sources of ŝ


class MatchStatus(StrEnum):
    LEARNING = "learning"
    MATCHED = "matched"
    AMBIGUOUS = "ambiguous"
    UNMATCHED = "unmatched"


class MatchCode(StrEnum):
    """Why a profile is, or is not, matched to a source. The values are saved in models."""

    TOO_LITTLE_MOTION = "too_little_motion"
    SAME_MOTION = "same_motion"
    SAME_MOTION_AND_SIGNATURE = "same_motion_and_signature"
    SEVERAL_ANSWERS = "several_answers"
    SIGNATURE_DISAGREES = "signature_disagrees"
    SYMMETRIC_MOTION = "symmetric_motion"
    SEVERAL_SOURCES = "several_sources"
    SEVERAL_PROFILES = "several_profiles"
    OTHER_DIMENSIONS = "other_dimensions"
    OTHER_MOTION = "other_motion"
    INEXACT_MOTION = "inexact_motion"

    @property
    def status(self) -> MatchStatus:
        if self is MatchCode.TOO_LITTLE_MOTION:
            return MatchStatus.LEARNING
        if self in (MatchCode.SAME_MOTION, MatchCode.SAME_MOTION_AND_SIGNATURE):
            return MatchStatus.MATCHED
        if self in (MatchCode.OTHER_DIMENSIONS, MatchCode.OTHER_MOTION, MatchCode.INEXACT_MOTION):
            return MatchStatus.UNMATCHED
        return MatchStatus.AMBIGUOUS


@dataclass(frozen=True, eq=False)
class ProfileMatch:
    reference: Reference
    code: MatchCode = MatchCode.TOO_LITTLE_MOTION
    identity: int | None = None  # of the source, if one is matched
