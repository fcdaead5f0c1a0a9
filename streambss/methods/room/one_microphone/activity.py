"""Voice activity detection by spectral flatness, which does not depend on how loud the machine is."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streambss.methods.room.one_microphone.spectra import (
    LEVEL_REACH,
    REACH,
    ShortTimeSpectra,
    over_time,
)

SPEECH_HZ = (150, 7000)
PAUSES = 1 / 3  # the share of the windows that are taken for the talker's pauses
SYLLABLE_REACH = 10  # windows on either side; so that the weak edges of a syllable are no pause
SPEECH_PROMINENCE = 0.35  # twice that of Gaussian noise


class Activity(NamedTuple):
    """Each array has a row for each window."""

    log_powers: np.ndarray  # by bin
    levels: np.ndarray  # the same by band
    # −log of the spectral flatness, once the steady spectrum is divided out: how far a voice stands out
    prominence: np.ndarray
    is_speech: np.ndarray
    is_pause: np.ndarray

    def newest(self, count: int) -> "Activity":
        return Activity(*(values[max(len(values) - count, 0) :] for values in self))


def usable_windows(samples: np.ndarray, spectra: ShortTimeSpectra) -> np.ndarray:
    """Whether each window of one channel is free of gaps and digital silence."""
    steps = samples[: len(samples) // spectra.step * spectra.step].reshape(-1, spectra.step)
    if len(steps) < (overlap := spectra.length // spectra.step):
        return np.zeros(0, bool)
    return sliding_window_view(np.ptp(steps, axis=1) > 0, overlap).all(axis=1)


def activity_of(powers: np.ndarray, spectra: ShortTimeSpectra) -> Activity:
    smoothed = over_time(powers, REACH)
    in_band = smoothed[:, slice(*np.searchsorted(spectra.hz, SPEECH_HZ))].astype(float)
    whitened = in_band / np.quantile(in_band[::2], PAUSES, axis=0)
    prominence = np.log(whitened.mean(axis=1)) - np.log(whitened).mean(axis=1)
    lasting = over_time(prominence, SYLLABLE_REACH)
    return Activity(
        np.log(smoothed),
        spectra.band_levels(over_time(powers, LEVEL_REACH)),
        prominence,
        is_speech=np.minimum(prominence, lasting) > SPEECH_PROMINENCE,
        is_pause=lasting <= np.quantile(lasting, PAUSES),
    )
