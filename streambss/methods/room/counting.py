"""Which outputs are sources. A source is sometimes heard alone; leftover echo and diffuse noise never are."""

import numpy as np

from streambss.core.kernels import kernel

DECAY = 0.8  # a window: powers are averaged over about 80 ms, which outlasts a source's leftover echo
SETTLING = 6  # windows that this average needs at first
# An output is alone in a bin where it has this many times the power of all the others.
LEAD = 30
# It must then have this share of the power of all bins too: microphones can split one talker within a bin.
BROADBAND_SHARE = 0.08
BY_CHANCE = 0.005  # diffuse noise is alone with up to this share of its power


@kernel(fastmath=True, nogil=True)
def solo_powers(powers: np.ndarray) -> np.ndarray:
    """The sums (outputs, bins) of `powers` (outputs, bins, t) over the windows where the output is alone."""
    outputs, bins, windows = powers.shape
    sums, held, totals = np.zeros((outputs, bins)), np.zeros((outputs, bins)), np.empty(bins)
    for t in range(windows):
        totals[:] = 0
        for k in range(outputs):
            for f in range(bins):
                held[k, f] = DECAY * held[k, f] + powers[k, f, t]
                totals[f] += held[k, f]
        for k in range(outputs if t >= SETTLING else 0):
            if held[k].sum() > BROADBAND_SHARE * totals.sum():
                for f in range(bins):
                    sums[k, f] += powers[k, f, t] * (held[k, f] > LEAD / (1 + LEAD) * totals[f])
    return sums
