"""The high-pass filter of an AC-coupled input, which acts after the mixing and has to be undone before it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.methods.waveform.integrals import TERMS

HIGHEST_ORDER = len(TERMS) - 1


@dataclass(frozen=True)
class HighPass:
    """s / (s + a) or s² / (s² + a s + b) in each channel, whose inverse is y + a ∫y + b ∬y.

    At order 1 the corner is a / 2π Hz. At order 0 there is no filter, and y is left as it is.
    """

    coefficients: np.ndarray  # (order, channels): a in 1/s, and b in 1/s²
    rest: np.ndarray  # (channels,): the input's value in a pause; removing the drift takes it away

    @classmethod
    def none(cls, channels: int) -> Self:
        return cls(np.empty((0, channels)), np.zeros(channels))

    @property
    def order(self) -> int:
        return len(self.coefficients)

    def undone(self, terms: np.ndarray) -> np.ndarray:
        """The float32 samples before the filter, from the terms of its order: y, ∫y and so on."""
        samples = terms[0]
        if self.order:
            samples = samples + self.rest + sum(map(np.multiply, self.coefficients, terms[1:]))
        return np.ascontiguousarray(samples, np.float32)

    def to_arrays(self) -> Arrays:
        return {"coefficients": self.coefficients, "rest": self.rest}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, channels: int) -> Self:
        coefficients = saved.array("coefficients", None, channels)
        saved.require(len(coefficients) <= HIGHEST_ORDER, "coefficients")
        return cls(coefficients, saved.array("rest", channels))
