"""A reference recording (the manual's "take"): one source alone, with its states in a user's coordinates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.errors import StreambssError
from streambss.core.numerics.linear import standardised, whitener
from streambss.core.numerics.sampling import interpolated
from streambss.core.sources import MOST_DIMENSIONS

FEWEST_ROWS, MOST_ROWS = 1000, 2**16
LONGEST_NAME = 64
# The coordinates are degenerate if any combination of them, once standardised, varies less than this.
LEAST_VARIANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Reference:
    name: str
    coordinates: tuple[str, ...]
    is_spectrum: bool  # whether the features are log energies
    row_rate_hz: float
    states: np.ndarray  # (rows, coordinates), evenly spaced; NaN in gaps
    features: np.ndarray  # (rows, width), at the same instants

    def __post_init__(self) -> None:
        _check_names(self.name, self.coordinates)
        rows, size = len(self.states), len(self.coordinates)
        if not 1 <= size <= MOST_DIMENSIONS or self.states.shape[1:] != (size,):
            raise StreambssError(
                f"a source has 1 to {MOST_DIMENSIONS} coordinates, each with a name, "
                f"not states of shape {self.states.shape} with {size} name(s)"
            )
        shapes_agree = self.features.ndim == 2 and len(self.features) == rows <= MOST_ROWS
        is_real = self.states.dtype == self.features.dtype == float and 0 < self.row_rate_hz < np.inf
        if not (shapes_agree and is_real and np.isfinite(self.features[self.known]).all()):
            raise ValueError("the take's parts do not fit together")
        if len(self.known) < FEWEST_ROWS:
            raise StreambssError(
                f"the take and its coordinates share {len(self.known)} rows, and need {FEWEST_ROWS} "
                f"({FEWEST_ROWS / self.row_rate_hz:.3g} s); give a longer take"
            )
        if np.linalg.eigvalsh(self._correlations)[0] < LEAST_VARIANCE:
            raise StreambssError("a coordinate stands still, or follows from the others; leave it out")

    def to_arrays(self) -> Arrays:
        return {
            "name": self.name,
            "coordinates": self.coordinates,
            "is_spectrum": self.is_spectrum,
            "row_rate_hz": float(self.row_rate_hz),
            "states": self.states,
            "features": self.features,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader) -> Self:
        states = saved.array("states", None, None)
        return cls(
            name=saved.text("name"),
            coordinates=saved.texts("coordinates"),
            is_spectrum=saved.flag("is_spectrum"),
            row_rate_hz=saved.number("row_rate_hz"),
            states=states,
            features=saved.array("features", len(states), None),
        )

    @cached_property
    def known(self) -> np.ndarray:
        """The indices of the rows that are not gaps."""
        return np.flatnonzero(np.isfinite(self.states).all(axis=1))

    @cached_property
    def mean(self) -> np.ndarray:
        return self.states[self.known].mean(axis=0)

    @cached_property
    def spreads(self) -> np.ndarray:
        return self.states[self.known].std(axis=0)

    @cached_property
    def _correlations(self) -> np.ndarray:
        standard = standardised(self.states[self.known]) * (np.ptp(self.states[self.known], axis=0) > 0)
        return standard.T @ standard / len(standard)

    @cached_property
    def to_white(self) -> np.ndarray:
        """The whitening matrix. Matching uses z = (states − mean) @ to_white, so units do not matter."""
        return (whitener(self._correlations) / self.spreads).T

    @cached_property
    def white(self) -> np.ndarray:
        return (self.states - self.mean) @ self.to_white

    def stencils(self, lag_s: float) -> np.ndarray:
        """z at `lag_s` before, at and after each row, wherever that spans no gap: (3, stencils, d)."""
        rows, lag = np.arange(len(self.white)), lag_s * self.row_rate_hz
        around = rows + lag * np.array([[-1], [0], [1]])
        found = interpolated(around, rows, self.white)
        gaps = np.isnan(self.white[:, 0]).cumsum()
        first, last = np.rint(around[::2]).astype(int).clip(0, len(rows) - 1)
        return found[:, np.isfinite(found).all(axis=(0, 2)) & (gaps[first] == gaps[last])]


def _check_names(name: str, coordinates: tuple[str, ...]) -> None:
    for text in name, *coordinates:
        if not (isinstance(text, str) and text.isprintable() and text.strip() and len(text) <= LONGEST_NAME):
            raise StreambssError(f"a name has 1 to {LONGEST_NAME} printable characters, not {text!r:.80}")
    if "/" in name:
        raise StreambssError(f"the name {name!r} has a slash, which would end its topic; choose another")
    if len(set(coordinates)) < len(coordinates):
        raise StreambssError("two coordinates have the same name; rename one")
