"""What the reader of each format offers."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streambss.core.errors import StreambssError
from streambss.core.extras import optional_module

if TYPE_CHECKING:
    from mne.io import BaseRaw

# MNE holds voltages in volts. These are the units that it converts when it reads EDF; the third is µV in
# Shift JIS, read as Latin-1.
VOLTS = {"uV": 1e-6, "µV": 1e-6, "\x83ÊV": 1e-6, "mV": 1e-3, "V": 1.0}
MARKED_BAD, ANNOTATIONS = "marked bad", "annotations"
NOT_RECORDED = "BAD_ACQ_SKIP"  # MNE's annotation for a stretch whose samples are only filler


class Signal(NamedTuple):
    name: str
    unit: str
    rate_hz: float
    ignored: str | None = None  # why it is left out unless it is chosen


class SignalFile:
    """Signals that can be read from any place. Samples are in each signal's own unit."""

    signals: list[Signal]
    stored_s: float  # how long the stored samples last, without the pauses
    pauses: Sequence[
        tuple[float, float]
    ] = ()  # each one's place in the stored samples and length, in seconds
    filler_s = np.empty((0, 2))  # where the stored samples stand for none, as from `unrecorded_s`
    is_cut_short = False  # whether it shows by itself that its end is missing

    def read(self, picks: Sequence[int], start: int, stop: int) -> np.ndarray:
        """(samples, picks), of signals that share a rate. Missing samples are NaN."""
        raise NotImplementedError

    def metadata(self) -> "BaseRaw":
        """An MNE object with the channels' descriptions, the annotations and the start time."""
        raise NotImplementedError

    def mne_scales(self, picks: Sequence[int]) -> np.ndarray:
        """The factors from the signals' own units to MNE's."""
        return np.array([VOLTS.get(self.signals[k].unit, 1.0) for k in picks])


def load_mne() -> ModuleType:
    return optional_module("mne", "this kind of recording")


def unrecorded_s(raw: "BaseRaw") -> np.ndarray:
    """(stretches, 2): where filler starts and stops, from the first sample."""
    notes = raw.annotations
    onsets_s = notes.onset - raw.first_time
    return np.c_[onsets_s, onsets_s + notes.duration][notes.description == NOT_RECORDED]


@contextmanager
def library_errors(failure: str, remedy: str) -> Iterator[None]:
    """Hides a library's warnings, and turns its errors into one line."""
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except StreambssError:
            raise
        except Exception as error:  # damage can raise an error of any type, even a failed assertion
            cause = " ".join(str(error).split()).split(". ")[0].rstrip(".") or type(error).__name__
            raise StreambssError(f"{failure} ({cause}); {remedy}") from error
