"""Compensate for the delay that echo, or a slow sensor, adds to σ.

With echo, the features hold each source's recent past as well as its present, and their slowest function
follows the middle of that history. The function that best forecasts σ follows its newest end. Without echo
the best forecast is only a warp of σ itself, so nothing is extrapolated.
"""

import numpy as np

from streambss.core.numerics.linear import regress
from streambss.core.numerics.polynomials import smooth_functions
from streambss.methods.states.chart.basis import SmoothMap, ridge_for
from streambss.methods.states.chart.surface import unexplained_by
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.continuity import quantile_warp

LEAST_HIDDEN = 0.03  # look for echo only if this share of the features' variance is motion that σ misses
LEAST_FORECAST_GAIN = 0.05  # the features must forecast σ better than σ does, by this share of its variance
MOST_ROWS = 8000


def delay_compensated_map(
    sigma: SmoothMap, features: Segments, units: np.ndarray, lag: int, noise_steps: int
) -> SmoothMap | None:
    """A map to the newest state that the features hold, or None if σ is that already."""
    now, later = features.values[features.stencils(2, lag, MOST_ROWS)]
    newest = features.newest(MOST_ROWS)
    if (
        unexplained_by(newest.values / units, newest.with_values(sigma(newest.values)), noise_steps).hidden
        < LEAST_HIDDEN
    ):
        return None
    present, future, functions = sigma(now), sigma(later), sigma.basis.expand(now)[0]
    ridge = ridge_for(len(features))

    def error(design: np.ndarray) -> float:
        """The relative error, on the second half of the rows, of a forecast fitted to the first half."""
        half = len(design) // 2
        forecast = design[half:] @ regress(design[:half], future[:half], ridge)
        return float(np.mean((forecast - future[half:]) ** 2) / future.var())

    if error(smooth_functions(present)) - error(functions) < LEAST_FORECAST_GAIN:
        return None
    weights = regress(functions, future, ridge).T.copy()
    return SmoothMap(
        sigma.basis, weights, np.array(list(map(quantile_warp, weights @ functions.T, present.T)))
    )
