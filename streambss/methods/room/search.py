"""Find how many sources a room has, by fitting one output more or fewer."""

from typing import NamedTuple

import numpy as np

from streambss.methods.room.fit import RoomFit
from streambss.methods.room.moments import RoomMoments

SOLO_SHARE = 5e-5  # of all the power (−43 dB): a source is alone with at least this much
LEAST_SHARE = 2e-3  # of the power (−27 dB) must lie beyond the sources; their own leftover echo is about that
# A further source is tried again once the power beyond the sources has grown by this factor. That bar sinks
# at each fit, so that a faint source is found too.
RETRY, RETRY_DECAY = 1.5, 0.9
UNSETTLED = 0.5  # the weight of the broadband variances while a fit is still far from its optimum


class Counted(NamedTuple):
    fit: RoomFit  # with an output for each source
    moments: RoomMoments
    refused_share: float  # of the power: with less beyond the sources, no further source is tried


def heard_sources(fit: RoomFit) -> int:
    return max(1, int(np.count_nonzero(fit.solo_shares() > SOLO_SHARE)))


def recounted(counted: Counted, most: int) -> Counted:
    """Drop the outputs that are not sources, or add those that are. Once in the moments, a source stays."""
    fit, moments, refused_share = counted
    while not fit.earlier and heard_sources(fit) < len(fit.filters):
        fit.drop_output()
        moments = fit.iterate(UNSETTLED)
    refused_share *= RETRY_DECAY
    while len(fit.filters) < most:
        wider = fit.with_further_output()
        if (share := wider.last_share) < max(refused_share, LEAST_SHARE):
            break
        if not wider.earlier:  # then nothing is lost by starting afresh, which converges better
            wider.start_cold(len(wider.filters))
            wider.align()
        wider.iterate(UNSETTLED)
        wider.align()
        wider_moments = wider.iterate(UNSETTLED)
        if heard_sources(wider) < len(wider.filters):
            return Counted(fit, moments, RETRY * share)
        fit, moments, refused_share = wider, wider_moments, 0.0
    return Counted(fit, moments, refused_share)
