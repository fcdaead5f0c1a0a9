"""Between rebuilds, watch for rows that stray from the map, so that a change does not wait for the next."""

from dataclasses import dataclass

import numpy as np

STRAYING = 0.3  # of the rows since the last glance
ALARMED = (1, 2, 4, 7, 9, 12)  # the glances in a run of such that call for a rebuild; relearning takes six


@dataclass
class DriftMonitor:
    rows: int = 0
    strays: int = 0
    run: int = 0
    log_gain: float = 0.0  # on the input, to undo the changes of gain so far

    def count(self, live: np.ndarray, on_surface: np.ndarray) -> None:
        self.rows += int(np.count_nonzero(live))
        self.strays += int(np.count_nonzero(live > on_surface))

    def is_alarmed(self) -> bool:
        """It then counts afresh."""
        self.run = self.run + 1 if self.strays > STRAYING * self.rows else 0
        self.rows = self.strays = 0
        return self.run in ALARMED
