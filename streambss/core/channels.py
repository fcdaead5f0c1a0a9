"""Which channels carry no signal of their own: silent ones, and copies of another."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

SILENT = 1e-5  # of the loudest channel's power (−50 dB), which is about the dither on an unused channel
COPY = 1e-4  # the share of a channel's power that a scaled copy of another may leave unexplained


class Redundancy(StrEnum):
    EMPTY = "empty"  # never finite
    SILENT = "silent"
    CONSTANT = "constant"
    DUPLICATE = "duplicate"
    UNRELATED = "unrelated"  # a nuisance channel, such as a drift or a marker, which the map ignores


class RedundantChannel(NamedTuple):
    reason: Redundancy
    copy_of: int | None = None  # the index of the earlier channel that a duplicate repeats


def redundant_channels(gram: np.ndarray, is_sound: bool) -> dict[int, RedundantChannel]:
    """The redundant channels by index, from `gram` = Σ d dᵀ over the samples' first differences d.

    Differences ignore an offset, and the rumble that makes close microphones look alike. Channels of sound
    share a scale, so a faint one is silent and a copy may have another gain. Measurements have units of
    their own, and two sensors may differ very little, so only exact constants and copies count.
    """
    powers, found, kept = np.diag(gram), dict[int, RedundantChannel](), list[int]()
    if is_sound:
        is_flat = powers <= SILENT * powers.max()
        are_copies = gram**2 > (1 - COPY) * np.outer(powers, powers)
    else:
        is_flat, are_copies = powers == 0, (gram == powers) & (gram == powers[:, None])
    for channel in range(len(powers)):
        if is_flat[channel]:
            found[channel] = RedundantChannel(Redundancy.SILENT if is_sound else Redundancy.CONSTANT)
        elif len(originals := np.flatnonzero(are_copies[channel, kept])):
            found[channel] = RedundantChannel(Redundancy.DUPLICATE, kept[originals[0]])
        else:
            kept.append(channel)
    return found
