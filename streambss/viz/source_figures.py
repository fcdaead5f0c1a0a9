"""Each source's trace, spectrum and weights on the channels, by which a user tells what it is."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.signal import welch

from streambss.core.sources import owners
from streambss.engine.chunk import Chunk
from streambss.viz.style import WIDTH, Picture, colour

PER_FIGURE, ROW_INCHES = 8, 1.15
ENVELOPE_POINTS, CLOSE_UP_ROWS, SPECTRUM_ROWS = 600, 1000, 2048
MOST_LABELS = 24  # with more channels, only the three that a source moves most are named


class Weights(NamedTuple):
    values: np.ndarray  # (channels, N), each channel in units of its own standard deviation
    labels: Sequence[str]


def source_pictures(rows: Chunk, weights: Weights | None, origin: str) -> Iterator[Picture]:
    """`origin` says where the rows are from."""
    if len(rows.time_s) < 4:
        return
    for first in range(0, len(rows.columns), PER_FIGURE):
        shown = range(first, min(first + PER_FIGURE, len(rows.columns)))
        caption = f"From {origin}. A source's sign and scale are arbitrary."
        if weights:
            caption += (
                " A hum is a sharp peak in the spectrum, and a blink or a knock is a spike in the trace."
                " Each weight is the share of that channel's standard deviation that the source gives."
            )
        names = [rows.names[owners(rows.sources)[k]] for k in (shown[0], shown[-1])]
        title = f"Sources {names[0]} to {names[1]}" if names[0] != names[1] else f"Source {names[0]}"
        yield Picture(title, "" if first else caption, _figure(rows, weights, shown))


def _figure(rows: Chunk, weights: Weights | None, shown: range) -> Figure:
    titles = ["trace (s)", "close-up (s)", "spectrum (Hz)", "weights"][: 3 + bool(weights)]
    height = ROW_INCHES * len(shown) + 1.1
    # A constrained layout would take seconds for so many axes.
    margins = {"left": 0.07, "right": 0.98, "top": 1 - 0.35 / height, "bottom": 0.75 / height}
    figure = Figure(figsize=(WIDTH, height))
    grid = figure.subplots(
        len(shown), len(titles), squeeze=False, gridspec_kw=margins | {"hspace": 0.25, "wspace": 0.25}
    )
    for k, (whole, close, spectrum, *bars) in zip(shown, grid, strict=True):
        own, values = colour(owners(rows.sources)[k]), rows.sigma[:, k]
        _envelope(whole, rows.time_s, values, own)
        middle = slice(start := max(len(values) - CLOSE_UP_ROWS, 0) // 2, start + CLOSE_UP_ROWS)
        close.plot(rows.time_s[middle], values[middle], color=own, linewidth=0.6)
        _spectrum(spectrum, values, 1 / float(np.median(np.diff(rows.time_s))), own)
        whole.set_ylabel(rows.columns[k], fontweight="bold", color=own)
        if weights:
            _weights(bars[0], weights.values[:, k], weights.labels, own, k == shown[-1])
        for axes in whole, close:
            axes.set_yticks([])
            axes.locator_params("x", nbins=4)
        for axes in whole, close, spectrum, *bars:
            axes.tick_params(labelsize=8, labelbottom=k == shown[-1])
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title)
    return figure


def _envelope(axes: Axes, time_s: np.ndarray, values: np.ndarray, own: str) -> None:
    """The least and the greatest value of each stretch, so that no spike is lost."""
    starts = np.unique(np.linspace(0, len(values), ENVELOPE_POINTS, endpoint=False).astype(int))
    low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    axes.fill_between(time_s[starts], low, high, color=own, linewidth=0.4)


def _spectrum(axes: Axes, values: np.ndarray, rate_hz: float, own: str) -> None:
    hz, powers = welch(values, rate_hz, nperseg=min(len(values), max(SPECTRUM_ROWS, len(values) // 64)))
    axes.semilogx(
        hz[1:], 10 * np.log10(powers[1:] / (powers.max() + 1e-300) + 1e-7), color=own, linewidth=0.8
    )
    axes.set_ylim(-70, 18)
    axes.set_yticks([-60, -30, 0], ["−60", "−30", "0 dB"])
    axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:g}")  # the default is math text, which the style turns off
    axes.text(
        1,
        1,
        f"peak at {hz[1:][powers[1:].argmax()]:.3g} Hz",
        size=8,
        ha="right",
        va="top",
        transform=axes.transAxes,
    )


def _weights(axes: Axes, values: np.ndarray, labels: Sequence[str], own: str, is_last: bool) -> None:
    axes.stairs(values, np.arange(len(values) + 1) - 0.5, fill=True, color=own)
    axes.axhline(0, color="0.6", linewidth=0.5)
    reach = np.abs(values).max() + 1e-3
    axes.set(ylim=(-1.1 * reach, 1.7 * reach), xticks=[], yticks=[0, float(f"{reach:.1g}")])
    strongest = ", ".join(labels[k][:12] for k in np.argsort(-np.abs(values))[:3])
    axes.text(1, 1, strongest, size=8, ha="right", va="top", transform=axes.transAxes)
    if is_last and len(values) <= MOST_LABELS:
        axes.set_xticks(
            range(len(values)), [label[:9] for label in labels], rotation=90, size=min(8, 125 / len(values))
        )
