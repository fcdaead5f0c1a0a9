"""Which of a table's columns is time, which are measurements, and why the rest are left out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streambss.core.errors import StreambssError
from streambss.core.settings import MOST_CHANNELS
from streambss.engine.samples import are_distinct_names, require_columns
from streambss.io.sources.source import TableOptions, number_range
from streambss.io.sources.tables.time_units import is_time_name, unit_named_in

NO_TIME = "none"


@dataclass(frozen=True)
class Column:
    name: str  # or its number from 1, if it has none
    kind: str  # "numbers", "stamps", "text" or "empty"
    values: np.ndarray  # the text of stamps; otherwise numbers, with NaN where there is none
    unit: str = ""  # from a row of units, or from the cells
    problem: str | None = None  # why it cannot be used
    remark: str | None = None  # on the first cell that is neither a number nor marked as missing
    ignored: str | None = None  # why it is left out unless it is chosen, where the file itself gives a reason
    text: str | None = None  # its cells, one on each line, if it was read from text

    def numbers(self, first: int, count: int) -> np.ndarray:
        values = self.values[first : first + count]
        return np.full(len(values), np.nan) if self.kind == "stamps" else values.astype(float)

    @property
    def label(self) -> str:
        return f"{self.name} {self.unit}"

    @property
    def steps(self) -> np.ndarray:
        values = self.numbers(0, len(self.values))
        return np.diff(values[np.isfinite(values)])

    @property
    def rises(self) -> bool:
        return len(steps := self.steps) > 0 and bool(np.mean(steps >= 0) > 0.95 and steps.any())

    @property
    def changes(self) -> int:
        return int(np.count_nonzero(self.values[1:] != self.values[:-1]))

    @property
    def counts(self) -> bool:
        """Whether it rises in equal steps, as a row number does; or in whole ticks, as a clock does."""
        steps = self.steps
        if len(steps) <= 10 or not (usual := np.median(steps)) > 0:
            return False
        jitter = 0.25 if (steps == steps.round()).all() else 1e-5
        may_wrap = usual == 1
        return bool((may_wrap or steps.min() > 0) and np.mean(np.abs(steps / usual - 1) <= jitter) > 0.9)

    @property
    def is_named_time(self) -> bool:
        """T may be a temperature, so it counts only with a unit of time."""
        if re.match(r"T(?![a-zA-Z])", self.name):
            return bool(unit_named_in(self.label))
        return is_time_name(self.name)


@dataclass(frozen=True)
class ColumnChoice:
    time: int | None
    date: int | None  # where that is apart from the time of day
    used: list[int]
    ignored: dict[int, str]  # with the reason


def choose_columns(columns: Sequence[Column], options: TableOptions, name: str) -> ColumnChoice:
    time = _time_column(columns, options, name)
    if options.columns is None and options.model_columns and are_named(columns):
        require_columns(options.model_columns, (column.name for column in columns), name, "give --columns")
        options = replace(options, columns=options.model_columns)
    date = _date_column(columns, time)
    others = [k for k in range(len(columns)) if k not in (time, date)]
    if options.columns is None:
        ignored = {k: reason for k in others if (reason := _reason_to_ignore(columns[k]))}
        used = [k for k in others if k not in ignored]
    else:
        used = find_columns([column.name for column in columns], options.columns, name)
        ignored = {k: "not chosen" for k in others if k not in used}
        for k in used:
            if k in (time, date) or columns[k].kind in ("text", "stamps"):
                holds = "time" if k == time else "text"
                raise StreambssError(
                    f"column {columns[k].name!r} of {name} holds {holds}; drop it from --columns"
                )
    if not used:
        raise StreambssError(f"{name} has no column of measurements; choose some with --columns")
    if len(used) > MOST_CHANNELS:
        may_be_transposed = len(columns[0].values) > 0
        raise StreambssError(
            f"{name} has {len(used)} columns of measurements, and at most {MOST_CHANNELS} are supported; "
            "choose some with --columns" + ", and check that each sample is a row" * may_be_transposed
        )
    return ColumnChoice(time, date, used, ignored)


def find_columns(names: Sequence[str], wanted: Sequence[str], holder: str) -> list[int]:
    """The places of the `wanted` columns, each once."""
    return list(dict.fromkeys(k for one in wanted for k in _find(names, one, holder)))


def are_named(columns: Sequence[Column]) -> bool:
    return are_distinct_names([column.name for column in columns])


def _time_column(columns: Sequence[Column], options: TableOptions, name: str) -> int | None:
    if options.time_column == NO_TIME:
        return None
    if options.time_column:
        return _find([column.name for column in columns], options.time_column, name)[0]
    named = [k for k, column in enumerate(columns) if column.is_named_time or column.kind == "stamps"]
    if rising := [k for k in named if columns[k].kind == "stamps" or columns[k].rises]:
        finest = max(columns[k].changes for k in rising)
        fine = [k for k in rising if columns[k].changes > 0.9 * finest]
        # A number with no unit leaves the most doubt.
        sure = [k for k in fine if columns[k].kind == "stamps" or unit_named_in(columns[k].label)]
        if fine:
            return (sure or fine)[0]
    if plain := [k for k, column in enumerate(columns) if column.name == "T" and column.rises]:
        return plain[0]
    # A column that is not fit to be time is still the one to complain of.
    if options.rate_hz is None and (unfit := [k for k in named if len(columns[k].name) > 1]):
        return unfit[0]
    first = columns[0]
    if first.rises and not (first.steps == 1).all():
        agrees = options.rate_hz is None or abs(np.median(first.steps) * options.rate_hz - 1) < 0.2
        return 0 if agrees else None
    return None


def _date_column(columns: Sequence[Column], time: int | None) -> int | None:
    def matches(column: Column, pattern: str) -> bool:
        return column.kind == "stamps" and bool(re.fullmatch(pattern, column.values[len(column.values) // 2]))

    if time is None or not matches(columns[time], r"\d+:\d.*"):
        return None
    return next((k for k, column in enumerate(columns) if matches(column, "[^:]+([ T]00:00:00)?")), None)


def _reason_to_ignore(column: Column) -> str | None:
    if column.ignored:
        return column.ignored
    if column.kind == "stamps" or (column.is_named_time and column.rises):
        return "time"
    if column.kind != "numbers":
        return column.kind
    return "a counter" if column.counts else None


def _find(names: Sequence[str], wanted: str, name: str) -> list[int]:
    """By name, by number from 1, or by a range of numbers."""
    for spelling in (str.strip, lambda text: text.strip().casefold()):
        if len(found := [k for k, own in enumerate(names) if spelling(own) == spelling(wanted)]) == 1:
            return found
        if found:
            raise StreambssError(f"{name} has {len(found)} columns called {wanted!r}; give a number from 1")
    if (numbers := number_range(wanted)) and numbers[-1] <= len(names):
        return [number - 1 for number in numbers]
    shown = ", ".join(map(repr, names[:20])) + ", ..." * (len(names) > 20)
    raise StreambssError(f"{name} has no column {wanted!r}; give a number from 1, or one of {shown}")
