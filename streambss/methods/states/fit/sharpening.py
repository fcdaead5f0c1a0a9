"""Correct σ with the whole radial basis, to remove errors that `refine`'s polynomials cannot express.

Those are fine ripples, products of three sources, and folds where a slow feature has flattened. Take a
correction δ that is not just a warp of source A. If σ_A is a true source, δ's acceleration is uncorrelated
with any function of A's own motion. So whatever part of A's acceleration a regression on δ's explains is
error. The regression gives most weight to rows where A accelerates little, which show the error best.
"""

import numpy as np

from streambss.core.numerics.linear import regress
from streambss.core.numerics.polynomials import products, ranks
from streambss.core.sources import Sources, axes_of
from streambss.methods.states.chart.basis import ridge_for
from streambss.methods.states.features.segments import Segments

MOST_STENCILS = 5000
PASSES = 2
WARP_DEGREE = 3  # of the polynomials of a single source that δ must be uncorrelated with
DAMPING = 0.15  # penalty on δ's variance: a slow δ has too little acceleration for the data to constrain it
RIDGE = 0.03  # times the usual ridge penalty, `ridge_for`


def sharpened(functions: np.ndarray, sigma: Segments, sources: Sources, turning_lag: int) -> np.ndarray:
    """The corrected σ. `functions` is the basis evaluated at σ's rows."""
    stencils = sigma.stencils(3, round(2 * turning_lag / 3), MOST_STENCILS)
    before, states, after = functions.take(stencils, axis=0)
    accelerations, ridge = before + after - 2 * states, ridge_for(len(sigma))
    weights = regress(states, sigma.values[stencils[1]], RIDGE * ridge + 1e-10)
    states -= states.mean(axis=0)
    scatter = states.T @ states
    penalty = DAMPING * scatter / np.trace(scatter) + (RIDGE * ridge + 1e-8) * np.eye(len(scatter))

    # δ excludes the warps of every source, not only A's. Otherwise a linear mixing of two sources would be
    # corrected once from each side, and so twice.
    ranked = ranks(sigma.values[stencils[1]].T)
    warps = np.vstack([products(ranked[own], WARP_DEGREE)[1:] for own in axes_of(sources)]) @ states
    accelerations32 = accelerations.astype(np.float32)
    for own in [*weights.T] * PASSES:
        target = accelerations @ own
        row_weights = 1 / np.sqrt(np.abs(target).mean() ** 2 + target**2 + 1e-20)
        design = accelerations32 * row_weights.astype(np.float32)[:, None]
        gram = (design.T @ design).astype(float)
        own -= _constrained_least_squares(
            gram + (np.trace(gram) + 1e-30) * penalty, (row_weights**2 * target) @ accelerations, warps
        )
    return functions @ weights


def _constrained_least_squares(gram: np.ndarray, moments: np.ndarray, constraints: np.ndarray) -> np.ndarray:
    """Solve the normal equations for θ, subject to `constraints` @ θ = 0, by Lagrange multipliers."""
    solved = np.linalg.solve(gram, np.c_[moments, constraints.T])
    free, directions = solved[:, 0], solved[:, 1:]
    return free - directions @ np.linalg.lstsq(constraints @ directions, constraints @ free, rcond=1e-10)[0]
