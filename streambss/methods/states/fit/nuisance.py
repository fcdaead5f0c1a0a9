"""Find nuisance channels: those logged beside the sensors, such as a temperature or an event marker."""

import numpy as np

from streambss.core.numerics.sampling import subsampled
from streambss.methods.states.chart.time_scales import column_lags
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.verdict.factorisation import dependence_on_others

FEW_VALUES = 8  # a marker takes no more distinct values than this
DRIFT = 16  # a drift is at least this many times slower than the typical column
UNRELATED = 0.1  # a marker or drift is a nuisance if its dependence on the other channels is below this


def nuisance_channels(steps: Segments) -> np.ndarray:
    """A mask of the nuisance channels. A nonlinear map would waste its basis functions on them."""
    lags = column_lags(steps, len(steps) // 8, across_gaps=True)
    distinct = distinct_values(steps.values)
    is_marker = (distinct > 1) & (distinct <= FEW_VALUES)
    is_moving = distinct > FEW_VALUES
    if not is_moving.any():
        return np.zeros(len(lags), np.bool_)
    usual_lag = int(np.quantile(lags[is_moving], 0.25))
    suspects = is_marker | (is_moving & (lags >= DRIFT * usual_lag))
    if suspects.any():
        suspects[suspects] = (
            dependence_on_others(
                steps, suspects, is_moving & ~suspects, min(usual_lag, 16, steps.longest_lag(4))
            )
            < UNRELATED
        )
    return suspects


def distinct_values(rows: np.ndarray) -> np.ndarray:
    """About how many each column takes."""
    return 1 + np.count_nonzero(np.diff(np.sort(subsampled(rows, 2000), axis=0), axis=0), axis=0)
