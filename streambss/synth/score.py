"""Compare σ with the truth. Order, direction and any monotonic warp are free, so ranks are compared."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from streambss.separation.linear import standardised
from streambss.separation.polynomials import ranks


def pair_up(sigma: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each true source, its column of `sigma` and their signed rank correlation."""
    true, found = (
        standardised(ranks(values.T).T) * (np.ptp(values, axis=0) > 0) for values in (truth, sigma)
    )
    correlations = true.T @ found / len(true)
    sources, columns = linear_sum_assignment(np.abs(correlations), maximize=True)
    return columns, correlations[sources, columns]


def rank_score(sigma: np.ndarray, truth: np.ndarray) -> float:
    """|Spearman's ρ| of the worse source: 1 is perfect."""
    return float(np.abs(pair_up(sigma, truth)[1]).min())
