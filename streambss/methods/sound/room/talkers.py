"""Which outputs of a room's unmixing are talkers."""

import numpy as np

FAINTEST = 0.01  # of the loudest talker's power
LEADING = 0.55  # the least share of a talker's power that lies where no other output is as loud
STEADY = 0.9  # (mean amplitude)² / mean power, over windows; above this a weak output is noise
WEAK = 0.2


def tallies(powers: np.ndarray) -> np.ndarray:
    """(K, windows, 4): each output's power, that where it leads, the root of that, and whether it led the window."""
    total = powers.sum(axis=2, dtype=float)
    leading = np.einsum("ktf,ktf->kt", powers, 2 * powers > powers.sum(axis=0)).astype(float)
    return np.stack([total, leading, np.sqrt(leading), total == total.max(axis=0)], axis=2)


def heard_talkers(sums: np.ndarray, windows: float) -> tuple[np.ndarray, float]:
    """From summed `tallies`: the talkers, loudest first, and the residue.

    Speech is sparse, so a talker leads wherever most of their power is. Echo of another's voice does not.
    """
    total, leading, roots, _ = sums.T + 1e-300
    is_steady = (roots**2 > STEADY * windows * leading) & (leading < WEAK * leading.max())
    is_talker = (leading > np.maximum(LEADING * total, FAINTEST * leading.max())) & ~is_steady
    is_talker[total.argmax()] = True
    order = np.argsort(-total)
    return order[is_talker[order]], float(total[~is_talker].max(initial=0) / total.max())
