"""A source's profile: made from a clean take, and kept in a file."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from streambss.core.errors import StreambssError
from streambss.core.numerics.linear import regress, standardised
from streambss.core.numerics.polynomials import smooth_functions
from streambss.core.numerics.sampling import interpolated, subsampled
from streambss.core.reference import MOST_ROWS, Reference
from streambss.core.results import MatchStatus, ProfileMatch
from streambss.core.settings import DEFAULT_ROUTE, Settings
from streambss.engine.modes import MODES, check_mode, mode_for, require_states
from streambss.engine.names import source_name
from streambss.engine.samples import as_samples, check_width, in_pieces, of_width
from streambss.engine.storage import archive
from streambss.engine.stream import start_method
from streambss.engine.wording import explain_match

BRIDGED = 5.5  # of the trajectory's usual interval: states further apart are not interpolated between
RELATED = 0.2  # the least share of each coordinate that the measurements explain, or of them that it does


class Profile(Reference):
    """What `calibrate` gives, for `Separator(profiles=...)`. See its `name` and `coordinates`."""

    def save(self, path: str | PathLike[str]) -> None:
        archive.write(archive.pack(self.to_arrays(), "profile"), path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        with archive.reading(Path(path), "profile") as saved:
            return cls.from_arrays(saved)


class Calibration(NamedTuple):
    """How a profile stands."""

    status: MatchStatus
    reason: str
    source: str | None  # if matched, the letter that its source would otherwise have


def calibrations_of(matches: Sequence[ProfileMatch]) -> dict[str, Calibration]:
    names = [match.reference.name for match in matches]
    letters = [None if match.identity is None else source_name(match.identity, names) for match in matches]
    return {
        name: Calibration(match.code.status, explain_match(match), letter)
        for name, match, letter in zip(names, matches, letters, strict=True)
    }


def loaded_profiles(profiles: Iterable[Reference | str | PathLike[str]]) -> tuple[Reference, ...]:
    """From profiles and their files' names, or from a single one of either."""
    given = [profiles] if isinstance(profiles, Reference | str | PathLike) else profiles
    references = tuple(one if isinstance(one, Reference) else Profile.load(one) for one in given)
    if len({reference.name for reference in references}) < len(references):
        raise StreambssError("two profiles have the same name; make one again with another")
    return references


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
    settings = Settings(rate_hz, mode, None, DEFAULT_ROUTE, None)
    mode = mode_for(settings, channels=1)
    require_states(mode)
    instants, path = as_samples(time_s).ravel(), as_samples(states)
    if len(instants) != len(path) or len(path) < 2 or not (np.diff(instants) > 0).all():
        raise StreambssError(f"time_s must rise, with an instant for each of the {len(path)} rows of states")
    blocks = [samples] if hasattr(samples, "shape") or isinstance(samples, Sequence) else samples
    row_rate_hz, rows_s, features = _features(blocks, replace(settings, mode=mode), instants[0])  # type: ignore[arg-type]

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
    profile = Profile(name, names, MODES[mode].takes_sound, row_rate_hz, at_rows, features)
    _check_related(profile)
    return profile


def _features(
    blocks: Iterable[ArrayLike], settings: Settings, from_s: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Rows a second, and each row's instant and features, which are NaN where there is no signal."""
    pieces = in_pieces(map(as_samples, blocks))
    if (first := next(pieces, None)) is None:
        raise StreambssError("the take holds no samples; check how it was made")
    check_width(channels := first.shape[1], None)
    method, parts, kept = start_method(settings, channels), [], 0
    if not method.geometry:
        raise StreambssError(f"{settings.mode} mode takes no profiles; choose another")
    for time_s, features in method.geometry.features(of_width(chain([first], pieces), channels)):
        parts.append(np.column_stack([time_s, features])[time_s >= from_s])
        if (kept := kept + len(parts[-1])) >= MOST_ROWS:
            break
    rows = np.vstack(parts)[:MOST_ROWS]
    return method.row_rate_hz, rows[:, 0], rows[:, 1:].copy()


def _check_related(reference: Reference) -> None:
    rows = subsampled(reference.known, 8000)
    states, features = standardised(reference.states[rows]), standardised(reference.features[rows])

    def explained(values: np.ndarray, design: np.ndarray) -> np.ndarray:
        return (design @ regress(design + 1e-30, values)).var(axis=0)

    if (
        max(explained(states, features).min(), explained(features, smooth_functions(states, 30)).max())
        < RELATED
    ):
        raise StreambssError(
            "the coordinates do not follow the take; check that they are of this recording, and on its clock"
        )
