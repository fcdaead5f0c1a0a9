"""Undo the delay that echo, or a sluggish sensor, puts on σ.

Such features hold each source's recent past as well as its present, and the slowest function of
them is the middle of that history. The function that best generalises σ is its newest end. Without
echo the best forecast is only a warp of σ itself, so nothing is extrapolated.
"""

import numpy as np

from streambss.core.numerics.linear import regress
from streambss.methods.states.chart.basis import SmoothMap, ridge_for
from streambss.methods.states.chart.surface import missed, smooth_functions
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.continuity import quantile_matched

ECHOING = 0.03  # of the features' variance: hidden motion from which echo is looked for
FORESIGHT = 0.05  # of σ's variance: how much better the features must foretell it than σ does
MOST_ROWS = 8000


def delay_compensated_map(
    sigma: SmoothMap, features: Segments, units: np.ndarray, lag: int, noise_rows: int
) -> SmoothMap | None:
    """A map to the newest state that the features hold, or None if σ is that already."""
    now, later = features.values[features.stencils(2, lag, MOST_ROWS)]
    newest = features.newest(MOST_ROWS)
    if missed(newest.values / units, newest.holding(sigma(newest.values)), noise_rows).hidden < ECHOING:
        return None
    present, future, functions = sigma(now), sigma(later), sigma.basis.expand(now)[0]
    ridge = ridge_for(len(features))

    def error(design: np.ndarray) -> float:
        """On the second half, of a forecast learnt on the first."""
        half = len(design) // 2
        forecast = design[half:] @ regress(design[:half], future[:half], ridge)
        return float(np.mean((forecast - future[half:]) ** 2) / future.var())

    if error(smooth_functions(present)) - error(functions) < FORESIGHT:
        return None
    forecast = quantile_matched(functions @ regress(functions, future, ridge), present)
    return SmoothMap(sigma.basis, regress(functions, forecast, ridge).T.copy())
