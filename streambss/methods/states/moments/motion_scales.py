"""How fast the coordinates usually move, and which stencils are ordinary motion by that measure."""

from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from streambss.core.verdict import DegenerateError, ReasonCode
from streambss.methods.states.features.pauses import SPAN_STEPS
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.moments.motion import motion_of, paths_of
from streambss.methods.states.moments.running import Stencils

JUMP = 6.0  # a change over this many times the 95th percentile is a discontinuity, not motion
RESTING_SPEED = 0.15  # of a coordinate's usual speed; crosstalk from the others moves it about this much
FEWEST_STENCILS = 100


class MotionScales(NamedTuple):
    units: np.ndarray  # (N, 2) each coordinate's mean absolute velocity and acceleration
    limits: np.ndarray  # (N,) the largest change over one lag that is not a jump

    @classmethod
    def of(cls, sigma: Segments, lag: int) -> Self:
        if (paths := paths_of(sigma, lag)).shape[2] < FEWEST_STENCILS:
            raise DegenerateError(ReasonCode.TOO_MANY_GAPS)
        changes = np.abs(np.diff(paths, axis=1)).max(axis=1)
        limits = JUMP * np.quantile(changes, 0.95, axis=1)
        smooth = (changes <= limits[:, None]).all(axis=0)
        return cls(np.abs(motion_of(paths[..., smooth])[:, 1:]).mean(axis=2) + 1e-12, limits)

    def stencils(self, sigma: Segments, lag: int) -> Stencils:
        """The stencils with no jump, and outside any pause of all coordinates, which would look dependent."""
        every, values = Stencils(sigma.stencils(3, lag, len(sigma) + 1)[1], lag), sigma.values.T
        paths = values.take(every.points(lag), axis=1)
        others = np.hstack([paths, values.take(every.points(every.short_lag), axis=1)])
        is_smooth = (np.abs(others - paths[:, 1:2]) <= self.limits[:, None, None]).all(axis=(0, 1))
        speeds = (np.abs(paths[:, 2] - paths[:, 0]) / self.units[:, :1]).max(axis=0)
        is_moving = uniform_filter1d(np.minimum(speeds, 1), SPAN_STEPS) > RESTING_SPEED
        return Stencils(every.centres[is_smooth & is_moving], lag)
