"""Principal components of the sensors, and how many of them hold more than noise."""

from typing import NamedTuple, Self

import numpy as np

from streambss.core.numerics.sampling import spread_indices
from streambss.core.verdict import DegenerateError, ReasonCode

MOST_PAIRS = 3000  # how many pairs of successive steps are examined
ROUNDING = 1e-11  # a component with this share of a channel's variance is rounding error
# A memoryless component is sensor noise if its variance, as a share of a channel's, is below VERY_FAINT, or
# is below FAINT and the component is Gaussian.
VERY_FAINT, FAINT = 1e-5, 1e-2
MEMORYLESS = 0.3  # the largest correlation between successive steps of noise


class Components(NamedTuple):
    """The principal components of the standardised channels, strongest first."""

    offset: np.ndarray  # (width,)
    to_white: np.ndarray  # (components, width)
    variances: np.ndarray  # (components,)
    above_noise: int  # how many components are left once the faint noise at the end is dropped

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        offset = rows.mean(axis=0)
        centred = rows - offset
        covariance = centred.T @ centred / len(rows)
        spreads = np.sqrt(np.diag(covariance))
        spreads = np.where(spreads > 1e-12 * np.abs(offset) + 1e-150, spreads, np.inf)
        variances, axes = np.linalg.eigh(covariance / spreads / spreads[:, None])
        if not len(kept := np.flatnonzero(variances > ROUNDING)[::-1]):
            raise DegenerateError(ReasonCode.CONSTANT_INPUT)
        variances, to_white = variances[kept], (axes[:, kept] / np.sqrt(variances[kept])).T / spreads

        faint, some = to_white[variances < FAINT], spread_indices(len(rows) - 1, MOST_PAIRS)
        now, later = faint @ centred[some].T, faint @ centred[some + 1].T
        is_noise = is_memoryless(now, later) & (
            is_gaussian(now) | (variances[variances < FAINT] < VERY_FAINT)
        )
        return cls(
            offset, to_white, variances, len(kept) - int(np.logical_and.accumulate(is_noise[::-1]).sum())
        )


def is_memoryless(now: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Whether each row of `now` is nearly uncorrelated with `later`, its values one step on."""
    return np.abs(np.vecdot(now, later)) < MEMORYLESS * np.vecdot(now, now)


def is_gaussian(values: np.ndarray) -> np.ndarray:
    """Whether each row of centred, independent samples passes the Jarque-Bera test, at about five sigma."""
    squares = values * values
    variance = squares.mean(axis=1) + 1e-300
    skewness = (squares * values).mean(axis=1) / variance**1.5
    kurtosis = (squares * squares).mean(axis=1) / variance**2 - 3
    return values.shape[1] * (skewness**2 / 6 + kurtosis**2 / 24) < 30
