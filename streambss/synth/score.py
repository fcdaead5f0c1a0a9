"""Score σ against the truth. Order, sign and any monotonic warp are undetermined, so ranks are compared."""

import numpy as np
from scipy.linalg import solve_toeplitz
from scipy.optimize import linear_sum_assignment

from streambss.core.numerics.linear import regress, standardised
from streambss.core.numerics.polynomials import products, ranks
from streambss.core.sources import Sources, axes_of

WARP_DEGREE = 5  # of the polynomial that maps a multidimensional source to the true states


def pair_up(sigma: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each true source, its column of `sigma` and their signed rank correlation."""
    true, found = (
        standardised(ranks(values.T).T) * (np.ptp(values, axis=0) > 0) for values in (truth, sigma)
    )
    correlations = true.T @ found / len(true)
    sources, columns = linear_sum_assignment(np.abs(correlations), maximize=True)
    return columns, correlations[sources, columns]


def rank_score(sigma: np.ndarray, truth: np.ndarray) -> float:
    """|Spearman's ρ| of the worst source: 1 is perfect."""
    return float(np.abs(pair_up(sigma, truth)[1]).min())


def sound_score(sigma: np.ndarray, waves: np.ndarray) -> float:
    """The worst source's scale-invariant signal-to-distortion ratio in dB, in the best order."""
    shares = (standardised(waves).T @ standardised(sigma) / len(waves)) ** 2
    worst = shares[linear_sum_assignment(shares, maximize=True)].min() * (sigma.shape == waves.shape)
    return float(10 * np.log10((worst + 1e-12) / (1 - worst + 1e-12)))


def source_score(sigma: np.ndarray, sources: Sources, truth: np.ndarray, true_sources: Sources) -> float:
    """`rank_score` for sources of any dimensions, or 0 if the dimensions are wrong.

    A multidimensional source may be any smooth warp of the truth, so each true state is first predicted from
    that source's columns alone.
    """

    def agreement(found: np.ndarray, true: np.ndarray) -> float:
        if found.shape != true.shape:
            return 0.0
        if found.shape[1] > 1:
            design = products(ranks(found.T), WARP_DEGREE).T
            found = design @ regress(design, true)
        return rank_score(found, true)

    if sorted(sources) != sorted(true_sources):
        return 0.0
    table = np.array(
        [[agreement(sigma[:, a], truth[:, b]) for b in axes_of(true_sources)] for a in axes_of(sources)]
    )
    return float(table[linear_sum_assignment(table, maximize=True)].min())


def clarity_db(found: np.ndarray, dry: np.ndarray, early: int = 864) -> float:
    """The worst source's signal-to-distortion ratio, as in BSS Eval, with its best output.

    Whatever a filter of `early` taps (54 ms at 16 kHz) can make from `dry` counts as signal. Later echo
    counts as distortion.
    """
    size = 2 * len(dry)
    outputs, shares = np.fft.rfft(found, size, axis=0), []
    for source in np.fft.rfft(dry, size, axis=0).T:
        autocorrelation = np.fft.irfft(np.abs(source) ** 2)[:early] * np.r_[1 + 1e-9, np.ones(early - 1)]
        cross = np.fft.irfft(outputs * source.conj()[:, None], axis=0)[:early]
        explained = (cross * solve_toeplitz(autocorrelation, cross)).sum(axis=0)
        shares.append(explained / ((found**2).sum(axis=0) + 1e-30))
    table = np.array(shares)
    share = table[linear_sum_assignment(table, maximize=True)].min() if table.shape[1] >= len(table) else 0.0
    return float(10 * np.log10(share / (1 - share) + 1e-9))
