"""Correct σ by any function in the basis, which reaches errors that `refine` cannot.

Those are fine wiggles, products of three sources, and folds where a slow function has gone flat. Reference
a correction δ that is no mere warp of source A. If σ_A is a source, δ's acceleration is uncorrelated
with any function of A's own motion. So whatever a regression of A's acceleration on δ's explains is
error. The regression is weighted towards A's calm moments, which show error best.
"""

import numpy as np

from streambss.core.numerics.linear import regress
from streambss.core.numerics.polynomials import products, ranks
from streambss.core.sources import Sources, axes_of
from streambss.methods.states.chart.basis import ridge_for
from streambss.methods.states.features.segments import Segments

MOST_STENCILS = 5000
PASSES = 2
WARP_DEGREE = 3
DAMPING = 0.15  # on δ's variance: a slow δ has little acceleration to hold it in check
RIDGE = 0.03  # of a map's own


def sharpened(functions: np.ndarray, sigma: Segments, sources: Sources, turning_lag: int) -> np.ndarray:
    """`functions` is the basis at σ's rows."""
    stencils = sigma.stencils(3, round(2 * turning_lag / 3), MOST_STENCILS)
    before, states, after = functions.take(stencils, axis=0)
    accelerations, ridge = before + after - 2 * states, ridge_for(len(sigma))
    weights = regress(states, sigma.values[stencils[1]], RIDGE * ridge + 1e-10)
    states -= states.mean(axis=0)
    scatter = states.T @ states
    penalty = DAMPING * scatter / np.trace(scatter) + (RIDGE * ridge + 1e-8) * np.eye(len(scatter))

    # δ leaves out every source's warps. A blend would be taken out of both its sources, and so twice.
    ranked = ranks(sigma.values[stencils[1]].T)
    warps = np.vstack([products(ranked[own], WARP_DEGREE)[1:] for own in axes_of(sources)]) @ states
    quick = accelerations.astype(np.float32)
    for own in [*weights.T] * PASSES:
        target = accelerations @ own
        calm = 1 / np.sqrt(np.abs(target).mean() ** 2 + target**2 + 1e-20)
        design = quick * calm.astype(np.float32)[:, None]
        gram = (design.T @ design).astype(float)
        own -= _constrained(
            gram + (np.trace(gram) + 1e-30) * penalty, (calm**2 * target) @ accelerations, warps
        )
    return functions @ weights


def _constrained(gram: np.ndarray, moments: np.ndarray, constraints: np.ndarray) -> np.ndarray:
    """The least-squares coefficients θ, among those with `constraints` θ = 0."""
    solved = np.linalg.solve(gram, np.c_[moments, constraints.T])
    free, pulls = solved[:, 0], solved[:, 1:]
    return free - pulls @ np.linalg.lstsq(constraints @ pulls, constraints @ free, rcond=1e-10)[0]
