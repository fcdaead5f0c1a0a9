"""A table's time column as seconds that rise."""

import re
from collections.abc import Callable

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources.source import TIME_UNITS_S, TableOptions
from streambss.io.sources.tables.columns import NO_TIME, ColumnChoice
from streambss.io.sources.tables.rows import Part
from streambss.io.sources.tables.time_units import DAY_S, day_of_1970, possible_units

MOST_REPEATED = 0.2  # of the stamps; more, and the clock is coarser than the samples
GAP_STEPS = 10  # a step of this many times the median is a gap
WITHOUT_STAMPS = f"give --rate with --time-column {NO_TIME}"


class TableClock:
    def __init__(self, known: Part, choice: ColumnChoice, options: TableOptions, name: str) -> None:
        assert choice.time is not None
        self._time, self._date, self._used, self._name = choice.time, choice.date, choice.used, name
        self._column = column = known.columns[choice.time]
        self._period_s, self._last_s, self._turns = 0, -np.inf, 0
        if column.kind in ("text", "empty"):
            raise self._unfit("holds neither numbers nor stamps such as 2024-01-31 09:30:00.25; rewrite it")
        self._read = self._stamp_reader(known, options) if column.kind == "stamps" else self._scale(options)
        self.known_s = self.seconds(known)  # of the known rows
        if np.isnan(self.known_s).all():
            raise StreambssError(f"the chosen columns of {name} hold no values; check --columns")
        steps = np.diff(self.known_s[np.isfinite(self.known_s)])
        if len(steps) and np.mean(steps == 0) > MOST_REPEATED:
            raise self._unfit("repeats its stamps, so it is coarser than the samples; save more digits")
        if _in_bursts(steps := self._rising(steps)):
            raise self._unfit("stamps the rows in bursts, as they arrived; stamp each as it is measured")
        self.step_s = typical_step(steps)

    def seconds(self, part: Part) -> np.ndarray:
        """Of the next rows; NaN for those with no stamp, or with nothing else, as a line that was cut off."""
        times_s = self._read(self._cells(part))
        has_values = [np.isfinite(part.columns[k].numbers(0, len(times_s))) for k in self._used]
        times_s[~np.any(has_values, axis=0)] = np.nan
        stamped = np.flatnonzero(np.isfinite(times_s))
        if period_s := self._period_s:  # a clock goes round at midnight
            steps = np.diff(times_s[stamped] + period_s * self._turns, prepend=self._last_s)
            turns = self._turns + np.cumsum(np.abs(steps / period_s + 1) < 0.3)
            times_s[stamped] += period_s * turns
            self._turns = turns.max(initial=self._turns)
        if (is_back := np.diff(times_s[stamped], prepend=self._last_s) < 0).any():
            raise StreambssError(
                f"{self._name}, line {part.lines[stamped[is_back.argmax()]]}: time runs backwards; "
                f"sort the rows by time, or {WITHOUT_STAMPS}"
            )
        self._last_s = times_s[stamped].max(initial=self._last_s)
        return times_s

    def _cells(self, part: Part) -> np.ndarray:
        column = part.columns[self._time]
        if column.kind != self._column.kind:  # a line of a live pipe that has no stamp
            return np.full(len(part.lines), "" if self._column.kind == "stamps" else np.nan)
        if self._date is None or (dates := part.columns[self._date]).kind != "stamps":
            return column.values
        midnight = re.compile(r"[ T]00:00:00$")  # which a workbook adds to a date
        return np.array(
            [f"{midnight.sub('', a)} {b}" for a, b in zip(dates.values, column.values, strict=True)]
        )

    def _stamp_reader(self, known: Part, options: TableOptions) -> Callable[[np.ndarray], np.ndarray]:
        from streambss.io.sources.tables.stamps import (  # pandas is slow to import
            StampFormat,
            UndecidedStamps,
        )

        try:
            stamps = StampFormat(self._cells(known), self._column.label, options)
        except UndecidedStamps as problem:
            raise self._unfit(str(problem)) from None
        self._period_s = stamps.period_s
        return stamps.seconds

    def _scale(self, options: TableOptions) -> Callable[[np.ndarray], np.ndarray]:
        step, start = typical_step(self._rising(self._column.steps)), np.nanmin(self._column.values)
        units = [options.time_unit] if options.time_unit else possible_units(start, step, self._column.label)
        if options.rate_hz and len(units) > 1:
            units = [unit for unit in units if abs(step * TIME_UNITS_S[unit] * options.rate_hz - 1) < 0.2]
        if len(units) != 1:
            raise self._unfit(
                f"goes from {start:.15g} in steps of {step:.4g}, in an unknown unit; "
                f"give --time-unit {'|'.join(units or TIME_UNITS_S)}"
            )
        self._period_s = DAY_S if units == ["d"] and np.nanmax(self._column.values) < 1 else 0
        origin = day_of_1970(start) if units == ["d"] else 0
        return lambda values: (values.astype(float) - origin) * TIME_UNITS_S[units[0]]

    def _rising(self, steps: np.ndarray) -> np.ndarray:
        if not (steps > 0).any():
            raise self._unfit("does not rise; sort the rows by time" if len(steps) else "has only one stamp")
        return steps[steps > 0]

    def _unfit(self, problem: str) -> StreambssError:
        return StreambssError(
            f"the time column {self._column.name!r} of {self._name} {problem}, or {WITHOUT_STAMPS}"
        )


def typical_step(steps: np.ndarray) -> float:
    """The interval that most samples keep or, if none does, the mean of those that are not gaps."""
    middle = np.median(steps)
    steady = np.abs(steps / middle - 1) < 0.01
    return float(steps[steady if steady.mean() > 0.8 else steps < GAP_STEPS * middle].mean())


def _in_bursts(steps: np.ndarray) -> bool:
    """Whether nearly all the time passes in gaps that come every few rows."""
    is_gap = steps > GAP_STEPS * np.median(steps)
    bursts = np.count_nonzero(is_gap[1:] & ~is_gap[:-1])
    return bool(bursts > max(len(steps) / 100, 2) and steps[is_gap].sum() > 2 * steps[~is_gap].sum())
