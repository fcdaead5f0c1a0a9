"""Which outputs are sources. A source is sometimes heard alone; leftover echo and diffuse noise never are."""

import numpy as np
from scipy.signal import lfilter

DECAY = 0.8  # a window: powers are averaged over about 80 ms, which outlasts a source's leftover echo
SETTLING = 6  # windows that this average needs at first
# An output is alone in a bin where it has this many times the power of all the others.
LEAD = 30
# It must then have this share of the power of all bins too: microphones can split one talker within a bin.
BROADBAND_SHARE = 0.08
BY_CHANCE = 0.005  # diffuse noise is alone with up to this share of its power


def solo_powers(powers: np.ndarray) -> np.ndarray:
    """The sums (outputs, bins) of `powers` (outputs, bins, t) over the windows where the output is alone."""
    held = lfilter(np.ones(1, np.float32), np.array([1, -DECAY], np.float32), powers)
    broadband = held.sum(axis=1, keepdims=True)
    is_alone = (held > LEAD / (1 + LEAD) * held.sum(axis=0)) & (
        broadband > BROADBAND_SHARE * broadband.sum(axis=0)
    )
    return np.vecdot(powers[..., SETTLING:], is_alone[..., SETTLING:]).astype(float)
