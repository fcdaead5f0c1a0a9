"""What all figures share."""

from typing import Any, NamedTuple

from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999933")
VERDICT_COLOURS = {
    "learning": "#eeeeee",
    "undecided": "#fbeec1",
    "separable": "#d3eedd",
    "inseparable": "#f6d5d5",
}
STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "legend.frameon": False,
    "text.parse_math": False,  # names come from users, and may hold dollar signs
}
WIDTH = 10  # inches


class Picture(NamedTuple):
    title: str
    caption: str
    figure: Figure


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def panels(count: int, height: float = 3.6, across: int = 3, **each: str) -> tuple[Figure, list]:
    """A figure with `count` axes, in rows of `height`."""
    columns, rows = min(max(count, 2), across), -(-count // across)
    figure = Figure(figsize=(WIDTH, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, k + 1, **each) for k in range(count)]
