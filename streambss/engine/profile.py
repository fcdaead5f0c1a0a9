"""A source's profile: made from a clean take, and kept in a file."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from streambss.core.errors import StreambssError
from streambss.core.numerics.linear import regress, standardised
from streambss.core.numerics.sampling import interpolated, subsampled
from streambss.core.reference import MOST_ROWS, Reference
from streambss.core.results import Finding
from streambss.core.settings import DEFAULT_ROUTE, MOST_CHANNELS, PIECE_SAMPLES, Settings
from streambss.engine.modes import FRONT_ENDS, check_mode, mode_for
from streambss.engine.samples import as_samples
from streambss.engine.storage import archive
from streambss.methods.states.chart.surface import smooth_functions

BRIDGED = 5.5  # of the trajectory's usual interval: states further apart are not interpolated between
RELATED = 0.2  # the least share of each coordinate that the measurements explain, or of them that it does


class Profile(Reference):
    """What `calibrate` gives, for `Separator(profiles=...)`. See its `name` and `coordinates`."""

    def save(self, path: str | PathLike[str]) -> None:
        archive.write(archive.pack({"take": self}, "profile"), path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        with archive.reading(Path(path), "profile") as arrays:
            return archive.unpack(arrays, "take", cls)


class Calibration(NamedTuple):
    """How a profile stands."""

    status: Finding
    reason: str
    source: str | None  # if matched, the letter that its source would otherwise have


def calibrate(
    samples: ArrayLike | Iterable[ArrayLike],
    *,
    rate_hz: float,
    time_s: ArrayLike,
    states: ArrayLike,
    name: str,
    coordinates: Sequence[str] | None = None,
    mode: str | None = None,
) -> Profile:
    """The profile of a source, from a take in which it is alone.

    Args:
        samples: The take, as an array or as an iterator of blocks. Up to 65,536 rows of it are used.
        rate_hz: Its samples a second.
        time_s: (instants,) rising, in seconds from its first sample.
        states: (instants, coordinates) or (instants,): where the source was then; NaN if unknown.
        name: Under which the source will be published.
        coordinates: Their names. By default s1, s2 and so on.
        mode: "spectral" or "sensors". By default, the first from 8 kHz up.
    """
    check_mode(mode)
    mode = mode_for(Settings(rate_hz, mode, None, DEFAULT_ROUTE, None), channels=1)
    require_states(mode)
    instants, path = as_samples(time_s).ravel(), as_samples(states)
    if len(instants) != len(path) or len(path) < 2 or not (np.diff(instants) > 0).all():
        raise StreambssError(f"time_s must rise, with an instant for each of the {len(path)} rows of states")
    blocks = [samples] if hasattr(samples, "shape") or isinstance(samples, Sequence) else samples
    row_rate_hz, rows_s, features = _rows(blocks, rate_hz, mode, instants[0])  # type: ignore[arg-type]

    at_rows = interpolated(rows_s, instants, path)
    intervals = np.diff(instants)
    is_bridged = intervals[np.searchsorted(instants[1:-1], rows_s)] < BRIDGED * np.median(intervals)
    known = is_bridged & np.isfinite(at_rows).all(axis=1) & np.isfinite(features).all(axis=1)
    if not known.any():
        raise StreambssError(
            f"the take has no signal from {instants[0]:g} to {instants[-1]:g} s, where its coordinates are; "
            "count their times in seconds from its start"
        )
    at_rows[~known] = np.nan
    names = tuple(coordinates or (f"s{k + 1}" for k in range(path.shape[1])))
    profile = Profile(name, names, mode == "spectral", row_rate_hz, at_rows, features)
    _check_related(profile)
    return profile


def require_states(mode: str) -> None:
    if mode not in FRONT_ENDS:
        raise StreambssError(
            f"profiles are for states, and {mode} mode gives sound; use {' or '.join(FRONT_ENDS)} mode"
        )


def _rows(
    blocks: Iterable[ArrayLike], rate_hz: float, mode: str, from_s: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Rows a second, and each row's instant and features; NaN where it is dead."""
    front_end, parts, kept = None, [], 0
    for block in map(as_samples, blocks):
        if block.shape[1] > MOST_CHANNELS:
            raise StreambssError(f"the take has {block.shape[1]} channels; check that time runs along axis 0")
        front_end = front_end or FRONT_ENDS[mode](rate_hz, block.shape[1])
        for start in range(0, len(block), PIECE_SAMPLES):
            first, (values, live) = front_end.rows_made, front_end.push(block[start : start + PIECE_SAMPLES])
            time_s = front_end.first_row_s + (first + np.arange(len(live))) / front_end.row_rate_hz
            parts.append(np.column_stack([time_s, np.where(live[:, None], values, np.nan)])[time_s >= from_s])
            kept += len(parts[-1])
        if kept >= MOST_ROWS:
            break
    if not (front_end and parts):
        raise StreambssError("the take holds no samples; check how it was made")
    rows = np.vstack(parts)[:MOST_ROWS]
    return front_end.row_rate_hz, rows[:, 0], rows[:, 1:].copy()


def _check_related(take: Reference) -> None:
    rows = subsampled(take.known, 8000)
    states, features = standardised(take.states[rows]), standardised(take.features[rows])

    def explained(values: np.ndarray, design: np.ndarray) -> np.ndarray:
        return (design @ regress(design + 1e-30, values)).var(axis=0)

    if (
        max(explained(states, features).min(), explained(features, smooth_functions(states, 30)).max())
        < RELATED
    ):
        raise StreambssError(
            "the coordinates do not follow the take; check that they are of this recording, and on its clock"
        )
