"""The unit of a time column of plain numbers."""

import re

import numpy as np

from streambss.io.sources.source import TIME_UNITS_S

TIME_NAME = re.compile(
    r"(t|ts|secs?|seconds|ms|millis|micros|nanos|epoch|elapsed|date|zeit|temps|tiempo|\w*time([mun]?s)?|\w*stamp)"
    r"(\W.*)?"
)
SPELLINGS = {
    "ms": r"ms|milli\w*|msec(ond)?s?",
    "us": r"[uµμ\ufffd]s|mi[ck]ro\w*|[uµμ\ufffd]sec(ond)?s?",
    "ns": r"ns|nano\w*|nsec(ond)?s?",
    "h": "h|hrs?|hours?|hh|std",
    "min": "mins?|minute[ns]?|mm",
    "d": "d|days?",
    "s": "s|se[ck]s?|seconds?|sekunden",
}
OTHER_UNIT = re.compile(
    r"[(\[](?!utc|gmt)\s*\w+\s*[)\]]|[\W_]([pf]s|(week|month|year|tick|frame|sample)s?)$", re.I
)
DAY_S, HOUR_S = 86_400, 3600
YEAR_S = 365.25 * DAY_S
SINCE_1970_S = (25 * YEAR_S, 90 * YEAR_S)  # where stamps that count from 1970 lie
DAYS_SINCE_1970 = (3652, 32_871)  # the years 1980 to 2060
DAY_OF_1970 = (25_569, 719_529, 2_440_587.5)  # as spreadsheets, MATLAB and astronomers count days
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


def is_time_name(name: str) -> bool:
    return bool(TIME_NAME.fullmatch(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()))


def possible_units(start: float, step: float, label: str) -> list[str]:
    """The one that the label names, or else those that the stamps' first value and typical step allow."""

    def is_usual(unit: str, tolerance: float = 0.01) -> bool:
        return bool(np.abs(step * TIME_UNITS_S[unit] / USUAL_STEPS_S - 1).min() < tolerance)

    label = re.sub(r"(?i)\(?\b[hm]{1,2}:[hms:.]+\)?", "", label).strip()  # hh:mm:ss is a format, not a unit
    if named := unit_named_in(label):
        return [named]
    if OTHER_UNIT.search(label):
        return []
    for unit in "s", "ms", "us", "ns":
        is_recent = SINCE_1970_S[0] < start * TIME_UNITS_S[unit] < SINCE_1970_S[1]
        if is_recent and (step * TIME_UNITS_S[unit] < 100 or is_usual(unit)):
            return [unit]
    if day_of_1970(start) and not (start > 1e5 and step >= 1):  # or seconds since midnight, or since a start
        return ["d"] if "date" in label.lower() else list(filter(is_usual, "sd")) or ["s", "d"]
    if 0 <= start < 1 and step * TIME_UNITS_S["d"] < 61 and is_usual("d", 1e-3) and not is_usual("s"):
        return ["d"]  # a spreadsheet's time of day, or duration
    if abs(start) < 1e11 and (step < 999 or is_usual("s")):
        return ["s"]
    # Ticks since a device started, which is at most a year ago.
    return [unit for unit in ("s", "ms", "us", "ns") if abs(start) * TIME_UNITS_S[unit] < YEAR_S]


def day_of_1970(days: float) -> float:
    """The day number of 1 January 1970, in the calendar in which `days` is a recent date; otherwise 0."""
    return next((day for day in DAY_OF_1970 if DAYS_SINCE_1970[0] < days - day < DAYS_SINCE_1970[1]), 0)
