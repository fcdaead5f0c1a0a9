"""Dates and clock times as seconds, by pandas."""

import re
from contextlib import suppress
from datetime import datetime
from itertools import product

import numpy as np
import pandas as pd

from streambss.io.sources.source import DATE_ORDERS, TableOptions
from streambss.io.sources.tables.time_units import DAY_S, HOUR_S, unit_named_in

ISO = "ISO8601"
DATES = {  # by their order; those under "" show it themselves
    "day-first": ["%d %m %Y", "%d %m %y"],
    "month-first": ["%m %d %Y", "%m %d %y"],
    "year-first": ["%y %m %d"],
    "": ["%Y %m %d", "%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y"],
}
ORDERS = {".": ["day-first"], "/": ["day-first", "month-first"]}  # that are in use with each separator
CLOCKS = ["", " %H:%M", " %H:%M:%S.%f", " %H:%M:%S.%f %z", " %I:%M %p", " %I:%M:%S.%f %p"]
OTHER_FORMATS = ["%a %b %d %H:%M:%S.%f %Y", "%Y%m%d%H%M", "%Y%m%d%H%M%S"]
ELAPSED = re.compile(r"(\d+ days?,? )?\d+:\d\d(:\d\d)?(\.\d+)?")
DATE_SEPARATOR = re.compile(r"[-/., ]+|(?<=\d)[T_](?=\d)")
TIME_OF_DAY = re.compile(r"\d+:\d")
SECOND = np.timedelta64(1, "s")


class UndecidedStamps(Exception):
    """The message goes on from "the time column"."""


class StampFormat:
    """The one format that reads a column's stamps and has them rise."""

    def __init__(self, cells: np.ndarray, label: str, options: TableOptions) -> None:
        example = _padded(next(cell for cell in np.roll(cells, -len(cells) // 2) if re.search(r"\d", cell)))
        self.period_s = DAY_S if TIME_OF_DAY.match(example) else 0  # after which it goes round
        self._format, self._first_field_s = ISO, 0
        if ELAPSED.fullmatch(example):
            is_long = example.count(":") == 2
            self._first_field_s = HOUR_S if is_long else _first_field_s(cells, label, options.time_unit)
            self.period_s = DAY_S if self._first_field_s == HOUR_S else HOUR_S
        elif self.period_s or not re.match(r"\d{4}", example) or np.isnan(self.seconds(np.array([example]))):
            self._format = self._best_format(cells, example, options.dates)

    def seconds(self, cells: np.ndarray) -> np.ndarray:
        """Since 1970 or, with no date, since midnight. NaN where a cell is not a stamp."""
        text = _padded("\n".join(cells))
        if self._first_field_s:
            full = r"\1:00" if self._first_field_s == HOUR_S else r"0:\1"
            durations = re.sub(r"(?m)^(\d+:\d\d(\.\d+)?)$|^(?!\d+[: ]).*", full, text).split("\n")
            return pd.to_timedelta(durations, errors="coerce").to_numpy() / SECOND
        texts = text if self._format == ISO else self._plain(text)
        instants = pd.to_datetime(
            texts.split("\n"), format=self._format, errors="coerce", utc=True, cache=False
        )
        return (instants.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / SECOND

    def _plain(self, text: str) -> str:
        """With spaces between a date's parts, a fraction after the seconds, and a date before a lone time."""
        text = re.sub(r"(?i)(?<=\d) ?([ap])\.?m\.?$", r" \1m", text, flags=re.M)
        text = re.sub(r"(?m)^[^:\n]*", lambda date: DATE_SEPARATOR.sub(" ", date[0]), text)
        text = re.sub(r"(\d:\d\d:\d\d)(?:[.:](\d+))?", r"\1.\g<2>0", text)
        return re.sub("(?m)^", "1970 01 01 ", text) if self.period_s else text

    def _best_format(self, cells: np.ndarray, example: str, order: str | None) -> str:
        separator = re.sub(r"^\d*", "", example)[:1]
        orders = [order] if order else ORDERS.get(separator, DATE_ORDERS)
        dates = [date for own in (*orders, "") for date in DATES[own]]
        merits = {}
        for self._format in [*map("".join, product(dates, CLOCKS)), *OTHER_FORMATS]:
            with suppress(ValueError):
                datetime.strptime(re.sub(r"(\.\d{6})\d+", r"\1", self._plain(example)), self._format)
                seconds = self.seconds(cells)
                # With the day taken for the month, time leaps or runs backwards at midnight.
                leap_s = np.abs(np.diff(seconds[np.isfinite(seconds)])).max(initial=0)
                merits[self._format] = np.isnan(seconds).sum(), round(leap_s), np.nanmin(seconds)
        if not merits:
            raise UndecidedStamps(f"holds {example[:40]!r}; write stamps such as 2024-01-31 09:30:00.25")
        best = min(merits, key=merits.__getitem__)
        if any(merit[:2] == merits[best][:2] and merit != merits[best] for merit in merits.values()):
            raise UndecidedStamps(
                f"holds {example!r}, which may be several days; give --dates {'|'.join(orders)}"
            )
        return best


def _padded(text: str) -> str:
    """In the usual spelling: 9:5:3,25 UTC as 9:05:03.25, and 09.30.00 after a date as 09:30:00."""
    text = re.sub(r"(?m)^\[|( ?UTC| ?GMT|\])$", "", text)
    text = re.sub(r"(?m)(?<=\d)[ _](\d\d)[-.](\d\d)[-.](\d\d)$", r" \1:\2:\3", text)
    return re.sub(r"(:\d\d),(?=\d)", r"\1.", re.sub(r":(?=\d\b)", ":0", text))


def _first_field_s(cells: np.ndarray, label: str, unit: str | None) -> int:
    """Whether 09:30 is hours and minutes, or minutes and seconds."""
    if (unit := unit or unit_named_in(label)) in ("h", "min"):
        return HOUR_S if unit == "h" else 60
    firsts = np.array(re.findall(r"(?m)^(\d+):\d", text := "\n".join(cells)), int)
    last_before_wrap = set(firsts[:-1][np.diff(firsts) < 0])
    if re.search(r":\d\d[.,]\d", text) or 59 in last_before_wrap:
        return 60
    if firsts.max() < 24 and (firsts[0] > 0 or 23 in last_before_wrap):
        return HOUR_S
    raise UndecidedStamps(
        f"holds {cells[len(cells) // 2]!r}, which may count hours or minutes; give --time-unit h or min"
    )
