"""What every front end offers."""

from typing import NamedTuple, Protocol

import numpy as np


class Rows(NamedTuple):
    """Consecutive rows of measurements."""

    values: np.ndarray  # (rows, width); NaN where a non-finite sample was involved
    live: np.ndarray  # (rows,) False where there is nothing to learn: NaN or digital silence


class FrontEnd(Protocol):
    width: int  # measurements in a row
    row_rate_hz: float
    first_row_s: float  # the instant that row 0 describes
    noise_rows: int  # rows this far apart share no sample, so white noise leaves them uncorrelated
    common_units: bool  # whether one unit means the same in every measurement
    pending: np.ndarray  # samples that a later row still needs
    rows_made: int

    def push(self, samples: np.ndarray) -> Rows:
        """The rows that `samples` (float64, C order, samples by channels) complete."""
