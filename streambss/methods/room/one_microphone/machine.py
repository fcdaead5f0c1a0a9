"""The machine: its usual spectrum, and a few factors by which its bands rise and fall about that."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.methods.room.one_microphone.activity import Activity, peakiness
from streambss.methods.room.one_microphone.moments import LevelMoments, MachineMemory
from streambss.methods.room.one_microphone.spectra import ShortTimeSpectra

FACTORS = 3  # the dimensions of the machine's state
RIDGE = 0.01  # about the sampling variance of a wide band's level
LOG_BIAS = 0.17  # by which the logarithm of Gaussian noise's smoothed power falls short of that of its mean


@dataclass(frozen=True)
class Machine:
    spectrum: np.ndarray  # (bins,) its usual power
    levels: np.ndarray  # (bands,) its usual log power
    loadings: np.ndarray  # (FACTORS, bands): how far one standard deviation of each factor moves `levels`
    estimator: np.ndarray  # (FACTORS, bands): from the mixture's levels to the factors

    @classmethod
    def fit(cls, memory: MachineMemory) -> Self:
        """Probabilistic principal component analysis of the talker's pauses.

        The mixture's levels are y = levels + loadingsᵀ z + the talker's share, with unit factors z that are
        independent of the talker. So the least-squares estimate of z is loadings C⁻¹ (y − levels), where C is
        the second moment of y − levels over all windows. It relies on the bands that the talker moves least.
        """
        levels = memory.pauses.total / memory.pauses.count
        variances, axes = np.linalg.eigh(_second_moment(memory.pauses, levels))
        spreads = np.sqrt(np.maximum(variances[-FACTORS:] - variances[:-FACTORS].mean(), 0))
        loadings = (axes[:, -FACTORS:] * spreads).T[::-1]
        mixture = _second_moment(memory.windows, levels) + RIDGE * np.eye(len(levels))
        spectrum = np.exp(memory.pause_log_powers / memory.pauses.count + LOG_BIAS)
        parts = spectrum, levels, loadings, np.linalg.solve(mixture, loadings.T).T
        return cls(*(np.ascontiguousarray(part, np.float32) for part in parts))

    def rise(self, levels: np.ndarray) -> np.ndarray:
        """How far the machine is above its usual log power in each band, given the mixture's `levels`."""
        # Not matrix products, whose rounding depends on the number of rows.
        state = ((levels - self.levels)[:, None] * self.estimator).sum(axis=2)
        return (state[:, :, None] * self.loadings).sum(axis=1)

    def misfit(self, heard: Activity, spectra: ShortTimeSpectra) -> np.ndarray:
        """In each pause, the peakiness that is left once the machine, in its state then, is divided out."""
        expected = np.log(self.spectrum) + spectra.in_bins(self.rise(heard.levels[heard.is_pause]))
        return peakiness(heard.log_powers[heard.is_pause] - expected, spectra)

    def to_arrays(self) -> Arrays:
        return {
            "spectrum": self.spectrum,
            "levels": self.levels,
            "loadings": self.loadings,
            "estimator": self.estimator,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, spectra: ShortTimeSpectra) -> Self:
        bands, spectrum = len(spectra.band_hz), saved.array("spectrum", len(spectra.hz), dtype=np.float32)
        saved.require(bool((spectrum > 0).all()), "spectrum", "is not positive")
        return cls(
            spectrum,
            saved.array("levels", bands, dtype=np.float32),
            saved.array("loadings", FACTORS, bands, dtype=np.float32),
            saved.array("estimator", FACTORS, bands, dtype=np.float32),
        )


def _second_moment(moments: LevelMoments, about: np.ndarray) -> np.ndarray:
    mean = moments.total / moments.count
    return moments.products / moments.count - np.outer(mean, mean) + np.outer(mean - about, mean - about)
