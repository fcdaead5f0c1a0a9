"""The running sums that the machine is fitted from. They hold no sound, and nothing of its order in time."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.methods.room.one_microphone.activity import PAUSES, Activity
from streambss.methods.room.one_microphone.spectra import ShortTimeSpectra

SPOKEN = 1 / 3  # about the share of the windows in which a drowned talker is detected


@dataclass(frozen=True)
class LevelMoments:
    """Of the bands' log powers y."""

    count: float  # of windows
    total: np.ndarray  # Σ y
    products: np.ndarray  # Σ y yᵀ

    def adding(self, levels: np.ndarray, kept: float) -> Self:
        y = levels.astype(float)
        return type(self)(
            kept * self.count + len(y), kept * self.total + y.sum(axis=0), kept * self.products + y.T @ y
        )

    def to_arrays(self) -> Arrays:
        return {"count": self.count, "total": self.total, "products": self.products}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, bands: int) -> Self:
        return cls(saved.number("count"), saved.array("total", bands), saved.array("products", bands, bands))


@dataclass(frozen=True)
class RunningMean:
    count: float = 0.0
    mean: float = 0.0

    def adding(self, values: np.ndarray, kept: float) -> Self:
        count = kept * self.count + len(values)
        return type(self)(count, (kept * self.count * self.mean + float(values.sum())) / (count or 1))

    def to_arrays(self) -> Arrays:
        return {"count": self.count, "mean": self.mean}

    @classmethod
    def from_arrays(cls, saved: ArrayReader) -> Self:
        return cls(saved.number("count"), saved.number("mean"))


@dataclass(frozen=True)
class MachineMemory:
    windows: LevelMoments  # of all windows
    pauses: LevelMoments  # of those in the talker's pauses
    pause_log_powers: np.ndarray  # (bins,) summed over the pauses
    prominence: RunningMean  # over the windows with speech; see `Activity`
    misfit: RunningMean  # over the pauses, before they were learnt from; see `Machine.misfit`

    @classmethod
    def empty(cls, spectra: ShortTimeSpectra) -> Self:
        bands = len(spectra.band_hz)
        nothing = LevelMoments(0.0, np.zeros(bands), np.zeros((bands, bands)))
        return cls(nothing, nothing, np.zeros(len(spectra.hz)), RunningMean(), RunningMean())

    def adding(self, heard: Activity, misfits: np.ndarray, memory_windows: float) -> Self:
        """Each sum fades only as its own kind of window arrives, so the talker outlasts a long silence."""

        def kept(arrived: float) -> float:
            return math.exp(-arrived / memory_windows)

        paused, said = heard.is_pause, heard.prominence[heard.is_speech]
        kept_pauses = kept(int(paused.sum()) / PAUSES)
        return type(self)(
            self.windows.adding(heard.levels, kept(len(heard.levels))),
            self.pauses.adding(heard.levels[paused], kept_pauses),
            kept_pauses * self.pause_log_powers + heard.log_powers[paused].sum(axis=0, dtype=float),
            self.prominence.adding(said, kept(len(said) / SPOKEN)),
            self.misfit.adding(misfits, kept_pauses),
        )

    def to_arrays(self) -> Arrays:
        return {
            "windows": self.windows.to_arrays(),
            "pauses": self.pauses.to_arrays(),
            "pause_log_powers": self.pause_log_powers,
            "prominence": self.prominence.to_arrays(),
            "misfit": self.misfit.to_arrays(),
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, spectra: ShortTimeSpectra) -> Self:
        return cls(
            LevelMoments.from_arrays(saved.part("windows"), len(spectra.band_hz)),
            LevelMoments.from_arrays(saved.part("pauses"), len(spectra.band_hz)),
            saved.array("pause_log_powers", len(spectra.hz)),
            RunningMean.from_arrays(saved.part("prominence")),
            RunningMean.from_arrays(saved.part("misfit")),
        )
