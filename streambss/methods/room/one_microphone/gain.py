"""The share of each bin that goes to the talker: a soft mask, by the probability that speech is present.

The weights are the same for every voice and machine. docs/one-microphone.md says how they were chosen.
"""

import numpy as np

from streambss.methods.room.one_microphone.harmonics import harmonic_comb
from streambss.methods.room.one_microphone.machine import Machine
from streambss.methods.room.one_microphone.spectra import (
    LEVEL_REACH,
    REACH,
    ShortTimeSpectra,
    over_frequency,
    over_time,
)

BROAD_BINS = 15  # on either side; 1 kHz in all
# The log odds of speech rise by these for each nat above the machine: in a harmonic's or a formant's
# narrow and lasting patch, and in a consonant's broad and brief one.
NARROW, BROAD = 1.7, 1.3
TILT_HZ = 8000
# The log odds of speech before any evidence, and those of the least gain, at 0 Hz and from `TILT_HZ` up.
# Both fall as speech does. The noise that is left masks errors that a recogniser would take for words.
PRIOR, FLOOR = (-3.5, -6.0), (-0.7, -2.1)
PRIOR_COMB, FLOOR_COMB = 5.0, 2.5  # what a harmonic adds to each


def talker_gain(powers: np.ndarray, machine: Machine, spectra: ShortTimeSpectra) -> np.ndarray:
    """Between 0 and 1, for all but the `REACH` windows at either end, which are only context."""
    inner, snr = slice(REACH, -REACH), powers / machine.spectrum
    rise = spectra.in_bins(machine.rise(spectra.band_levels(over_time(powers, LEVEL_REACH)[inner])))
    narrow = np.log(over_frequency(over_time(snr, REACH)[inner], 1)) - rise
    broad = np.log(over_frequency(over_time(snr, 2)[inner], BROAD_BINS)) - rise
    comb = harmonic_comb(snr[REACH - 2 : 2 - REACH])[2:-2]
    tilt = np.minimum(spectra.hz / TILT_HZ, 1).astype(np.float32)
    prior, least = (low + (high - low) * tilt for low, high in (PRIOR, FLOOR))
    presence = _probability(prior + PRIOR_COMB * comb + NARROW * narrow + BROAD * broad)
    floor = _probability(least + FLOOR_COMB * comb)
    return floor + (1 - floor) * presence


def _probability(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)
