"""What a cell's text is worth."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime

MISSING = {"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "nil", "-", "--", "?"}
DRESSED_NUMBER = re.compile(r"\s*[^\w\s]{0,2}\s*\d+[.,]\d+\D{1,8}|\s*[$€£<>]\s*\d+[.,]\d+\s*")  # (0.5), 0.5 V
CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)")


def number_reader(decimal: str) -> Callable[[str], float]:
    """Its result is NaN for a missing value, and it raises ValueError for other text."""
    group = re.escape("," if decimal == "." else ".")
    grouped = re.compile(rf"[-+−]?[1-9]\d{{0,2}}([{group}'\s]\d{{3}})+({re.escape(decimal)}\d*)?")
    separators = re.compile(rf"[{group}'\s]")

    def read(cell: str) -> float:
        text = cell.strip()
        if text.lower() in MISSING:
            return math.nan
        if grouped.fullmatch(text):
            text = separators.sub("", text)
        return float(text.replace(",", ".").replace("−", "-"))  # any mark that is left is decimal

    return read


def read_instant(cell: str) -> float:
    """Seconds from a clock time, or since 1970 from an ISO 8601 date, which is UTC by default."""
    if clock := CLOCK.fullmatch(cell.strip()):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    instant = datetime.fromisoformat(cell.strip())
    return instant.replace(tzinfo=instant.tzinfo or UTC).timestamp()
