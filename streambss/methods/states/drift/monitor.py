"""Count the rows that fall off the learnt surface, so that a change need not wait for the next rebuild."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays

MOST_OUTLIERS = 0.3  # the share of the rows since the last check above which that check fails
# Rebuild after this many consecutive failed checks. Learning a new mixture takes six checks' worth of rows.
REBUILD_AFTER = (1, 2, 4, 7, 9, 12)


@dataclass
class DriftMonitor:
    rows: int = 0
    outliers: int = 0
    failed_checks: int = 0  # consecutive

    def count(self, live: np.ndarray, on_surface: np.ndarray) -> None:
        self.rows += int(np.count_nonzero(live))
        self.outliers += int(np.count_nonzero(live > on_surface))

    def check(self, span_rows: int) -> bool:
        """Whether to rebuild now. Once about `span_rows` have been counted, the count starts again."""
        if self.rows < 0.9 * span_rows:
            return False
        self.failed_checks = self.failed_checks + 1 if self.outliers > MOST_OUTLIERS * self.rows else 0
        self.rows = self.outliers = 0
        return self.failed_checks in REBUILD_AFTER

    def to_arrays(self) -> Arrays:
        return {"rows": self.rows, "outliers": self.outliers, "failed_checks": self.failed_checks}

    @classmethod
    def from_arrays(cls, saved: ArrayReader) -> Self:
        return cls(saved.integer("rows"), saved.integer("outliers"), saved.integer("failed_checks"))
