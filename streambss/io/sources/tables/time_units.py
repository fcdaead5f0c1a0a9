"""The unit of a time column of plain numbers."""

import re

import numpy as np

from streambss.io.sources.source import TIME_UNITS_S

SPELLINGS = {
    "ms": "ms|milli ?s?|(milli ?|m)sec(ond)?s?",
    "us": "[uµμ\ufffd]s|micros?|(micro ?|[uµμ\ufffd])sec(ond)?s?",
    "ns": "ns|nanos?|(nano ?|n)sec(ond)?s?",
    "h": "h|hrs?|hours?|hh|std",
    "min": "mins?|minute[ns]?|mm",
    "d": "d|days?",
    "s": "s|se[ck]s?|seconds?|sekunden",
}
YEAR_S = 365.25 * 86_400
SINCE_1970_S = (20 * YEAR_S, 90 * YEAR_S)  # where stamps that count from 1970 lie
SERIAL_DAYS = (29_221, 58_440)  # the years 1980 to 2060, as spreadsheets count days
SERIAL_1970 = 25_569
# The intervals at which people log.
USUAL_STEPS_S = np.r_[
    np.outer([1, 2, 2.5, 4, 5, 8], 10.0 ** np.arange(-4, 2)).ravel(),
    1 / np.r_[24, 30, 48, 60, 120, 240, 2 ** np.arange(4, 13)],
    60 * np.array([0.25, 0.5, 1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 360, 720, 1440]),
]


def unit_named_in(label: str) -> str | None:
    """A key of `TIME_UNITS_S`. Capitals may be a spelling, as in mS, or start a word, as in elapsedMs."""
    for words in label, re.sub("(?<=[a-z])(?=[A-Z])", " ", label):
        for unit, spellings in SPELLINGS.items():
            if re.search(rf"(^|[\W_]|time)({spellings})($|[\W_])", words.casefold()):
                return unit
    return None


def possible_units(start: float, step: float, label: str) -> list[str]:
    """For stamps whose unit is not named, those that their first value and typical step allow."""

    def is_usual(unit: str) -> bool:
        return bool(np.abs(step * TIME_UNITS_S[unit] / USUAL_STEPS_S - 1).min() < 0.01)

    for unit in "s", "ms", "us", "ns":
        is_recent = SINCE_1970_S[0] < start * TIME_UNITS_S[unit] < SINCE_1970_S[1]
        if is_recent and (step * TIME_UNITS_S[unit] < 100 or is_usual(unit)):
            return [unit]
    if is_serial(start):  # or seconds since midnight
        return ["d"] if "date" in label.lower() else list(filter(is_usual, "sd")) or ["s", "d"]
    if 0 <= start < 1 and np.isclose(step * TIME_UNITS_S["d"], [1, 2, 5, 10, 15, 30, 60], 1e-3).any():
        return ["d"]  # a spreadsheet's time of day
    if abs(start) < 1e11 and (step < 999 or is_usual("s")):
        return ["s"]
    # Ticks since a device started, which is at most a year ago.
    return [unit for unit in ("s", "ms", "us", "ns") if abs(start) * TIME_UNITS_S[unit] < YEAR_S]


def is_serial(days: float) -> bool:
    return SERIAL_DAYS[0] < days < SERIAL_DAYS[1]
