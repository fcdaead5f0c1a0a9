"""The interface of a front end."""

from typing import Protocol

import numpy as np

from streambss.core.rows import Rows


class FrontEnd(Protocol):
    width: int  # measurements in a row
    row_rate_hz: float
    first_row_s: float  # the instant that row 0 describes
    noise_rows: int  # rows this far apart share no sample, so white noise leaves them uncorrelated
    is_spectrum: bool  # whether the measurements are log energies, which all have the same unit
    pending: np.ndarray  # samples that a later row still needs
    rows_made: int

    def push(self, samples: np.ndarray) -> Rows:
        """The rows that `samples` (float64, C order, samples by channels) complete."""
