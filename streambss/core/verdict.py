"""Verdicts, and their reasons as codes with figures. `engine/wording.py` puts a reason into words."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Generic, Never, Self, TypeVar

from streambss.core.arrays import ArrayReader, Arrays, optional


class Verdict(StrEnum):
    LEARNING = "learning"
    SEPARABLE = "separable"
    INSEPARABLE = "inseparable"
    UNDECIDED = "undecided"


class ReasonCode(StrEnum):
    """The values are published in messages and saved in models, so they never change."""

    # In any mode
    TOO_LITTLE_DATA = "too_little_data"
    TOO_SHORT = "too_short"
    NO_SIGNAL = "no_signal"
    SOURCES_CHANGED = "sources_changed"
    NEWLY_DEPENDENT = "newly_dependent"
    NOT_UNIQUE = "not_unique"

    # States that were tested
    INDEPENDENT_MOTION = "independent_motion"
    SINGLE_STATE = "single_state"
    SINGLE_COUPLED_SOURCE = "single_coupled_source"
    COUPLED_STATES = "coupled_states"
    WRONG_GROUPING = "wrong_grouping"
    NOISY_STATES = "noisy_states"
    NOISY_SIGNAL = "noisy_signal"
    TOO_MANY_DIMENSIONS = "too_many_dimensions"
    HIDDEN_DEPENDENCE = "hidden_dependence"
    UNVISITED_STATES = "unvisited_states"
    INEXACT_MAP = "inexact_map"
    INCONCLUSIVE = "inconclusive"

    # States that could not be fitted or tested
    MIXTURE_CHANGED = "mixture_changed"
    GAIN_CHANGED = "gain_changed"
    LEFT_SURFACE = "left_surface"
    CONSTANT_INPUT = "constant_input"
    MOSTLY_STILL = "mostly_still"
    NO_SMOOTH_MOTION = "no_smooth_motion"
    FEW_VALUES = "few_values"
    FEW_DIRECTIONS = "few_directions"
    POOR_COVERAGE = "poor_coverage"
    TOO_MANY_GAPS = "too_many_gaps"

    # Sounds
    INDEPENDENT_SOUNDS = "independent_sounds"
    SINGLE_SOUND = "single_sound"
    COMMON_LOUDNESS = "common_loudness"
    SHARED_SOUND = "shared_sound"
    SOURCES_UNHEARD = "sources_unheard"
    SOURCE_UNCONFIRMED = "source_unconfirmed"
    TOO_LITTLE_SOUND = "too_little_sound"
    SILENT_CHANNEL = "silent_channel"
    DUPLICATE_CHANNELS = "duplicate_channels"

    # Rooms
    STILL_FITTING = "still_fitting"
    TOO_MANY_SOURCES = "too_many_sources"
    SOURCES_CLOSE = "sources_close"
    DELAYED_CHANNEL = "delayed_channel"

    # Sound at one microphone
    NOISE_FILTERED = "noise_filtered"
    SOUND_UNTOUCHED = "sound_untouched"

    # Linear and bent maps of sensors
    NOT_SPLIT = "not_split"
    SOME_NOT_UNIQUE = "some_not_unique"


@dataclass(frozen=True)
class Reason:
    code: ReasonCode
    figures: Mapping[str, float] = field(default_factory=dict)  # the numbers that the reason's text quotes

    def to_arrays(self) -> Arrays:
        return {"code": self.code, "names": tuple(self.figures), "values": tuple(self.figures.values())}

    @classmethod
    def from_arrays(cls, saved: ArrayReader) -> Self:
        figures = dict(zip(saved.texts("names"), saved.numbers("values"), strict=True))
        return cls(ReasonCode(saved.text("code")), figures)


@dataclass(frozen=True)
class Evidence(ABC):
    """What a method measured in its test. The fields of a subclass are the keys of `evidence` in `--json`."""

    @abstractmethod
    def to_arrays(self) -> Arrays: ...


Measured = TypeVar("Measured", bound=Evidence, covariant=True)


@dataclass(frozen=True)
class Assessment(Generic[Measured]):
    verdict: Verdict
    reason: Reason
    evidence: Measured | None = None

    def to_arrays(self) -> Arrays:
        return {
            "verdict": self.verdict,
            "reason": self.reason.to_arrays(),
            "evidence": optional(self.evidence),
        }

    @staticmethod
    def from_arrays(
        saved: ArrayReader, read_evidence: Callable[[ArrayReader], Measured]
    ) -> "Assessment[Measured]":
        evidence = saved.optional("evidence")
        verdict, reason = Verdict(saved.text("verdict")), Reason.from_arrays(saved.part("reason"))
        return Assessment(verdict, reason, read_evidence(evidence) if evidence else None)


TOO_EARLY: Assessment[Never] = Assessment(Verdict.LEARNING, Reason(ReasonCode.TOO_LITTLE_DATA))


def undecided(code: ReasonCode, **figures: float) -> Assessment[Never]:
    return Assessment(Verdict.UNDECIDED, Reason(code, figures))


class DegenerateError(ArithmeticError):
    """The rows vary too little to fit anything. The verdict is then `undecided`, for this reason."""

    def __init__(self, code: ReasonCode, **figures: float) -> None:
        super().__init__(code)
        self.assessment = undecided(code, **figures)
