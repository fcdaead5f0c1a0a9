"""Robust scales of the measurements, and the rows that are outliers by them."""

import numpy as np

from streambss.core.numerics.sampling import subsampled
from streambss.methods.states.features.segments import Segments


def robust_units(features: np.ndarray) -> np.ndarray:
    """Each measurement's spread; infinite if it is constant, which leaves it out."""
    low, high = np.quantile(subsampled(features, 2000), [0.02, 0.98], axis=0)
    return np.where(high > low, high - low, np.inf)


def without_outliers(features: Segments, units: np.ndarray) -> Segments:
    """Leave out bangs and spikes, which would otherwise claim the principal components."""
    offsets = (features.values - np.median(subsampled(features.values, 2000), axis=0)) / units
    squared = np.einsum("ij,ij->i", offsets, offsets)
    return features.where(squared <= 4**2 * np.quantile(subsampled(squared, 2000), 0.95))
