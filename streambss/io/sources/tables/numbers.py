"""Numbers as people write them. A column is one text, with a cell on each line, which is quick to search."""

import re
from collections import Counter
from contextlib import suppress

import numpy as np

MISSING = {"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "nil", "-", "--", "?"}
OTHER_MARK = {".": ",", ",": "."}
UNIT = r"(?:[^\W\d_]|[%°\ufffd])(?:[^\W\d]|[%°/·\ufffd]|\^?\d){0,7}"  # V, %, °C, m/s^2
CURRENCY = "[$€£¥]"
PREFIX = rf"(?:{CURRENCY}|[A-Za-z]\w*[:=])"  # or a name, as the Arduino's plotter takes: ax:1.5


def _number(decimal: str) -> str:
    """The pattern of a number with that decimal mark, and perhaps the other one between its thousands."""
    group, point = f"[{OTHER_MARK[decimal]}' ]", f"[{decimal}]"
    whole = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}|\d+)"
    return rf"[-+]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?<!,)(?:[eE][-+]?\d+)?"


NUMBER = rf"(?:{_number('.')}|{_number(',')})"
LOOKS_NUMERIC = re.compile(rf"[(−]?{PREFIX}?{NUMBER}(?:[-)]|\s?{UNIT})?".replace("' ]", r"'\s]"))
SHOWS_MARK = {mark: re.compile(rf"^(?!{_number(OTHER_MARK[mark])}$){_number(mark)}$", re.M) for mark in ".,"}
EITHER_WAY = re.compile(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$", re.M)  # 1,234 may be a thousand and more, or one
WITH_UNIT = re.compile(rf"^({PREFIX}?)({NUMBER})(?![eE][-+]?\d) ?({UNIT}|{CURRENCY}|)$", re.M)
DRESSED = re.compile(r"\W{0,3}\d+[.,]\d+\D{0,8}")  # a decimal number with signs or a unit, such as <0.5
NEGATIVE = re.compile(rf"^\(({NUMBER})\)$|^({NUMBER})-$", re.M)  # as accountants write it


def shown_marks(text: str) -> set[str]:
    """The decimal marks of the cells that can be read in only one way."""
    return {mark for mark, pattern in SHOWS_MARK.items() if mark in text and pattern.search(text)}


def units_in(text: str) -> Counter[str]:
    """How many of the numbers have each unit, or none."""
    return Counter(before + after for before, _, after in WITH_UNIT.findall(text))


def undressed(text: str, unit: str) -> str:
    """Without that unit, and with plain minus signs."""
    if unit:
        text = re.sub(rf"^{re.escape(unit)}|(?<=[\d)]) ?{re.escape(unit)}$", "", text, flags=re.M)
    return NEGATIVE.sub(r"-\1\2", text) if ")" in text or "-\n" in text + "\n" else text


def values_of(text: str, decimal: str) -> np.ndarray:
    """NaN where a cell is not a number. A cell that shows the other decimal mark is read by that."""
    if OTHER_MARK[decimal] not in text:
        with suppress(ValueError):  # the usual case, several times quicker
            return np.array(text.replace(",", ".").split("\n"), float)
    values = np.full(text.count("\n") + 1, np.nan)
    for mark in OTHER_MARK[decimal], decimal:
        plain, is_number = (
            str.maketrans(mark, ".", OTHER_MARK[mark] + "' "),
            re.compile(_number(mark)).fullmatch,
        )
        for row, cell in enumerate(text.split("\n")):
            if is_number(cell):
                values[row] = float(cell.translate(plain))
    return values
