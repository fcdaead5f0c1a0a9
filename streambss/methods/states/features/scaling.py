"""Robust scales of the measurements, and outlier removal."""

import numpy as np

from streambss.core.numerics.sampling import subsampled
from streambss.methods.states.features.segments import Segments


def robust_units(features: np.ndarray) -> np.ndarray:
    """Each measurement's 2% to 98% range. A constant one gets infinity, so dividing by it gives zero."""
    low, high = np.quantile(subsampled(features, 2000), [0.02, 0.98], axis=0)
    return np.where(high > low, high - low, np.inf)


def units_of(features: np.ndarray, is_spectrum: bool) -> np.ndarray:
    """What each feature is divided by. Log energies already share one unit."""
    return np.ones(features.shape[1]) if is_spectrum else robust_units(features)


def without_outliers(features: Segments, units: np.ndarray) -> Segments:
    """Leave out bangs and spikes, which would otherwise dominate the principal components."""
    offsets = (features.values - np.median(subsampled(features.values, 2000), axis=0)) / units
    squared = np.einsum("ij,ij->i", offsets, offsets)
    return features.where(squared <= 4**2 * np.quantile(subsampled(squared, 2000), 0.95))
