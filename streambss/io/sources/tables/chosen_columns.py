"""What tables and instruments' recordings share: named columns, of which some are used."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streambss.io.sources.tables.columns import Column, ColumnChoice, are_named


class ChosenColumns:
    mode: str | None = "sensors"

    def __init__(self, columns: Sequence[Column], choice: ColumnChoice) -> None:
        self._names, self._choice = [column.name for column in columns], choice
        self.used, self.channels = choice.used, len(choice.used)
        self.labels = [columns[k].name for k in choice.used]
        self.units = [columns[k].unit.strip() for k in choice.used]  # empty where the file gives none
        self.channel_names = tuple(self.labels) if are_named(columns) else ()
        self.notes: list[str] = []
        self._lowest, self._highest = np.full(self.channels, np.nan), np.full(self.channels, np.nan)
        self._missing_cells, self._skipped_rows = np.zeros(self.channels, int), 0

    @property
    def constant_channels(self) -> list[int]:
        """Their places among those in use, as of the rows read so far."""
        return np.flatnonzero(~(self._highest > self._lowest)).tolist()

    def summary(self) -> dict[str, Any]:
        """The columns used and ignored, as of the rows read so far."""
        names, choice = self._names, self._choice
        still = dict.fromkeys((choice.used[k] for k in self.constant_channels), "constant")
        ignored = sorted((choice.ignored | still).items())
        return {
            "time": None if choice.time is None else names[choice.time],
            "used": [names[k] for k in choice.used if k not in still],
            "ignored": [{"name": names[k], "reason": why} for k, why in ignored],
            "missing_cells": int(self._missing_cells.sum()),
            "skipped_rows": self._skipped_rows,
        }

    def _observe(self, values: np.ndarray) -> None:
        self._missing_cells += np.count_nonzero(~np.isfinite(values), axis=0)
        self._lowest = np.fmin(self._lowest, np.fmin.reduce(values))
        self._highest = np.fmax(self._highest, np.fmax.reduce(values))
