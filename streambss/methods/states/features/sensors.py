"""The front end that changes nothing: each sample is a row."""

import numpy as np

from streambss.core.rows import Rows

LARGEST_VALUE = 1e100  # squares and sums of anything smaller stay finite


class Sensors:
    first_row_s = 0.0
    noise_rows = 1
    is_spectrum = False

    def __init__(self, rate_hz: float, channels: int) -> None:
        self.width = channels
        self.row_rate_hz = rate_hz
        self.pending = np.empty(0)
        self.rows_made = 0

    def push(self, samples: np.ndarray) -> Rows:
        self.rows_made += len(samples)
        live = (np.abs(samples) < LARGEST_VALUE).all(axis=1)
        return Rows(np.where(live[:, None], samples, np.nan), live)
