"""Subsampling of rows, which bounds the cost of a rebuild, and interpolation between rows."""

import numpy as np

GOLDEN = (5**0.5 - 1) / 2


def spread_indices(rows: int, most: int) -> np.ndarray:
    """Increasing indices of at most `most` rows: a stratified sample, with golden-ratio offsets.

    A regular stride could alias with a pitch or a hum, and then see only one phase of it.
    """
    if rows <= most:
        return np.arange(rows)
    parts = np.arange(most + 1) * rows // most
    return parts[:-1] + (np.arange(most) * GOLDEN % 1 * np.diff(parts)).astype(int)


def subsampled(values: np.ndarray, most: int) -> np.ndarray:
    return values if len(values) <= most else values.take(spread_indices(len(values), most), axis=0)


def interpolated(wanted: np.ndarray, instants: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(*wanted.shape, columns) from `values` (instants, columns): linear, and NaN past either end."""
    return np.stack([np.interp(wanted, instants, column, np.nan, np.nan) for column in values.T], axis=-1)
