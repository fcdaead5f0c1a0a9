"""The front end of `sensors` mode: each sample gives one row, after any filters."""

import numpy as np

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
        live = (np.abs(samples) < LARGEST_VALUE).all(axis=1)
        if self.filters.is_active:
            return Rows(self.filters(samples, live), live)
        return Rows(np.where(live[:, None], samples, np.nan), live)
