"""The front end that changes nothing: each sample is a row."""

import numpy as np

from streambss.errors import StreambssError
from streambss.features.front_end import Rows

MOST_MEASUREMENTS = 64
LARGEST_VALUE = 1e100  # squares and sums of anything smaller stay finite


class Sensors:
    first_row_s = 0.0
    noise_rows = 1

    def __init__(self, rate_hz: float, channels: int) -> None:
        if channels > MOST_MEASUREMENTS:
            raise StreambssError(
                f"{channels} channels are more than the {MOST_MEASUREMENTS} that sensors mode takes; "
                "choose fewer, and check that time runs along axis 0"
            )
        self.width = channels
        self.row_rate_hz = rate_hz
        self.pending = np.empty(0)
        self.rows_made = 0

    def push(self, samples: np.ndarray) -> Rows:
        self.rows_made += len(samples)
        live = (np.abs(samples) < LARGEST_VALUE).all(axis=1)
        return Rows(np.where(live[:, None], samples, np.nan), live)
