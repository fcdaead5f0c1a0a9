"""Voice activity detection by spectral flatness, which does not depend on how loud the machine is."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streambss.methods.room.one_microphone.spectra import (
    LEVEL_REACH,
    OVERLAP,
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
    prominence: np.ndarray  # of a voice: the `peakiness` that is left once the steady spectrum is divided out
    is_speech: np.ndarray
    is_pause: np.ndarray

    def newest(self, count: int) -> "Activity":
        return Activity(*(values[max(len(values) - count, 0) :] for values in self))


def usable_windows(samples: np.ndarray, spectra: ShortTimeSpectra) -> np.ndarray:
    """Whether each window of one channel is free of gaps and digital silence."""
    steps = samples[: len(samples) // spectra.step * spectra.step].reshape(-1, spectra.step)
    if len(steps) < OVERLAP:
        return np.zeros(0, bool)
    return np.asarray(sliding_window_view(np.ptp(steps, axis=1), OVERLAP).min(axis=1) > 0)


def peakiness(log_powers: np.ndarray, spectra: ShortTimeSpectra) -> np.ndarray:
    """−log of each window's spectral flatness, over the band of speech. White noise has about 0.16."""
    in_band = log_powers[:, slice(*np.searchsorted(spectra.hz, SPEECH_HZ))].astype(float)
    return np.log(np.exp(in_band).mean(axis=1)) - in_band.mean(axis=1)


def activity_of(powers: np.ndarray, spectra: ShortTimeSpectra) -> Activity:
    log_powers = np.log(over_time(powers, REACH))
    steady = np.sort(log_powers[::2], axis=0)[int(PAUSES * len(log_powers) / 2)]
    prominence = peakiness(log_powers - steady, spectra)
    lasting = over_time(prominence, SYLLABLE_REACH)
    return Activity(
        log_powers,
        spectra.band_levels(over_time(powers, LEVEL_REACH)),
        prominence,
        is_speech=np.minimum(prominence, lasting) > SPEECH_PROMINENCE,
        is_pause=lasting <= np.quantile(lasting, PAUSES),
    )
