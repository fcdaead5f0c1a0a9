"""The front end of `sensors` mode: each sample gives one row, after any filters."""

import numpy as np

from streambss.core.kernels import kernel
from streambss.core.rows import Rows
from streambss.core.settings import Settings
from streambss.methods.states.features.filters import Filters

LARGEST_VALUE = 1e100  # squares and sums of anything smaller stay finite


class Sensors:
    first_row_s = 0.0
    noise_rows = 1
    is_spectrum = False

    def __init__(self, settings: Settings, channels: int) -> None:
        self.filters = Filters(settings, channels)
        self.width = self.filters.width
        self.row_rate_hz = settings.rate_hz
        self.pending = np.empty(0)
        self.rows_made = 0

    def push(self, samples: np.ndarray) -> Rows:
        self.rows_made += len(samples)
        values, live = _with_gaps(samples)
        return Rows(self.filters(values, live) if self.filters.is_active else values, live)


@kernel()
def _with_gaps(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A copy in which a sample is all NaN if any value is not finite or too large, and a mask of the rest."""
    values, live = samples.copy(), np.ones(len(samples), np.bool_)
    for row in range(len(samples)):
        for k in range(samples.shape[1]):
            live[row] &= abs(samples[row, k]) < LARGEST_VALUE
        if not live[row]:
            values[row] = np.nan
    return values, live
