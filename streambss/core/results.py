"""What some methods report besides σ."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.reference import Reference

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
