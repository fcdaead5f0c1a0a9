"""The source model: each output's variance λ in each bin and window, whose inverse weights the moments."""

import numpy as np
from scipy.ndimage import uniform_filter1d

FLOOR = 3e-3  # of a bin's mean power; it keeps the quietest windows from having all the weight
TINY = np.float32(1e-25)  # keeps silence finite


def variances(powers: np.ndarray, means: np.ndarray, top: int, broadband: float) -> np.ndarray:
    """From the outputs' `powers` (outputs, bins, t), and their long-term `means` (outputs, bins).

    λ is a weighted geometric mean of two models. WPE's is the power in the three nearest bins, which is the
    more precise. IVA's is one envelope for all bins, from those below `top`, which recovers better from a
    poor start. `broadband` is the weight of the second.
    """
    means = means.astype(np.float32)[..., None] + TINY
    local = powers / means
    envelopes = local[:, :top].mean(axis=1, keepdims=True) + TINY
    local = np.abs(uniform_filter1d(local, 3, axis=1, output=local), out=local)
    if not broadband:
        return means * (local + FLOOR)
    # An output that is far weaker than the others holds mostly their leak, and less of its own than it seems.
    local *= envelopes / (envelopes + broadband * (envelopes.sum(axis=0) - envelopes))
    local += FLOOR
    return means * local * ((envelopes + 10 * FLOOR) / local) ** broadband
