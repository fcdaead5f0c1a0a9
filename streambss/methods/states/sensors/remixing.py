"""`sensors` mode's measurements from σ, and without some sources, by whichever map is in use."""

from typing import Protocol

import numpy as np

from streambss.core.contract import Removal
from streambss.core.errors import StreambssError
from streambss.core.settings import Settings
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.features.sensors import Sensors
from streambss.methods.states.sensors.inverse import InverseMap

COMPARED_STEPS = 256  # at the start of an input, whose range is compared with that of the stored steps
OTHER_UNIT = 200  # a range this many times larger or smaller is taken for another unit


class Invertible(Protocol):
    settings: Settings
    channels: int

    @property
    def stride(self) -> int: ...

    @property
    def lost_offset(self) -> np.ndarray:
        """The constant that the band's high-pass has taken off each channel."""

    def inverse(self) -> InverseMap: ...

    def mapped_steps(self) -> Segments: ...


class SensorRemixing:
    """With a history, the map reads several instants, and the first `channels` columns are the present."""

    def __init__(self, method: Invertible) -> None:
        self._method = method

    def mixing(self) -> np.ndarray:
        return self._method.inverse().mixing[: self._method.channels]

    def measurements(self, sigma: np.ndarray) -> np.ndarray:
        return (
            self._method.inverse().measurements(sigma)[:, : self._method.channels] + self._method.lost_offset
        )

    def removal(self) -> Removal:
        return _SourceRemoval(self._method)


class _SourceRemoval:
    """A matrix commutes with the band and the notch, so it cleans the samples as they came.

    A nonlinear map does not, and one with a history would amplify what the filters took out. Those clean the
    filtered samples.
    """

    def __init__(self, method: Invertible) -> None:
        self._method, self._front_end = method, Sensors(method.settings, method.channels)
        self._first_steps: np.ndarray | None = np.empty((0, self._front_end.width))  # until they are compared

    def __call__(self, samples: np.ndarray, removed: np.ndarray) -> np.ndarray:
        method, first = self._method, self._front_end.rows_made
        rows, live = self._front_end.push(samples)
        if not removed.any():
            self._first_steps = None  # a map that comes later is learnt from this very input
            return np.zeros(samples.shape)
        if self._first_steps is not None:
            steps = slice(-first % method.stride, None, method.stride)
            self._first_steps = np.vstack([self._first_steps, rows[steps][live[steps]]])
            if len(self._first_steps) >= COMPARED_STEPS:
                _check_unit(self._first_steps[:COMPARED_STEPS], method.mapped_steps().values)
                self._first_steps = None
        inverse, unfiltered = method.inverse(), np.where(live[:, None], samples - method.lost_offset, np.nan)
        commutes = inverse.is_linear and not method.settings.history_s
        return inverse.without(unfiltered if commutes else rows, removed)[:, : method.channels] - unfiltered


def _check_unit(steps: np.ndarray, stored: np.ndarray) -> None:
    """In another unit, the model's offsets would swamp the signal."""
    windows = stored[: len(stored) - len(stored) % len(steps)].reshape(-1, *steps.shape)
    usual, ranges = np.median(np.ptp(windows, axis=1), axis=0) if len(windows) else 0, np.ptp(steps, axis=0)
    if (moves := (ranges > 0) & (usual > 0)).any():
        ratio = float(np.median(ranges[moves] / np.compress(moves, usual)))
        if not 1 / OTHER_UNIT < ratio < OTHER_UNIT:
            raise StreambssError(
                f"this input varies {ratio:.0e} times as much as the model's did, so it seems to be in "
                "another unit, such as volts for microvolts; convert it, or learn a model from it"
            )
