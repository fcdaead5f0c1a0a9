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
ODDS_HZ = (0, 8000)
# The log odds of speech before any evidence, and those of the least gain, at `ODDS_HZ`. Speech is weaker at
# high frequencies. The machine that is left masks the filter's errors, which recognisers take for words.
PRIOR, FLOOR = (-3.0, -5.4), (-0.9, -2.3)
PRIOR_COMB, FLOOR_COMB = 5.0, 2.5  # what a harmonic adds to each


def talker_gain(powers: np.ndarray, machine: Machine, spectra: ShortTimeSpectra) -> np.ndarray:
    """Between 0 and 1, for all but the `REACH` windows at either end, which are only context."""
    inner, snr = slice(REACH, -REACH), powers / machine.spectrum
    rise = spectra.in_bins(machine.rise(spectra.band_levels(over_time(powers, LEVEL_REACH)[inner])))
    narrow = np.log(over_frequency(over_time(snr, REACH)[inner], 1)) - rise
    broad = np.log(over_frequency(over_time(snr, 2)[inner], BROAD_BINS)) - rise
    comb = harmonic_comb(snr[REACH - 2 : 2 - REACH])[2:-2]
    prior, least = (np.interp(spectra.hz, ODDS_HZ, odds).astype(np.float32) for odds in (PRIOR, FLOOR))
    presence = _probability(prior + PRIOR_COMB * comb + NARROW * narrow + BROAD * broad)
    floor = _probability(least + FLOOR_COMB * comb)
    return floor + (1 - floor) * presence


def _probability(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)
