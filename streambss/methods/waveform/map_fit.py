"""Fit a linear and a nonlinear map to the same blocks, and choose between them."""

from typing import NamedTuple

import numpy as np

from streambss.core.numerics.linear import whitener
from streambss.methods.common.likelihood.bent import Fit
from streambss.methods.common.likelihood.centres import fit_multiquadrics
from streambss.methods.common.likelihood.multiquadrics import MultiquadricBasis, SampleMap
from streambss.methods.common.likelihood.patches import Patches
from streambss.methods.waveform.likelihood import PatchLikelihood

WARM_ROUNDS, COLD_ROUNDS = 2, 5  # of `PatchLikelihood.fit`: from the previous map, and from scratch
WHITENING_RIDGE = 1e-5  # regularises the whitening; a share of the covariance's largest eigenvalue


class MapFits(NamedTuple):
    linear: Fit
    bent: Fit

    def best(self, least_gain: float) -> SampleMap:
        """The linear map, unless the nonlinear one has a cost lower by `least_gain` nats a sample."""
        return self.bent.map if self.bent.cost < self.linear.cost - least_gain else self.linear.map


def fit_maps(blocks: np.ndarray, start: SampleMap | None, rounds: int) -> MapFits:
    whitening = whitening_of(blocks)
    patches = Patches.of(whitening.white(blocks))
    linear_only = PatchLikelihood(
        patches.in_one_cell(), whitening, np.zeros((whitening.size, whitening.size))
    )
    linear = linear_only.fit(linear_only.rotation(), COLD_ROUNDS)
    nonlinear = PatchLikelihood(
        patches, *fit_multiquadrics(whitening, patches.points, patches.blocks.reshape(-1, whitening.size))
    )
    fit = (
        nonlinear.fit(nonlinear.nearest(start), rounds)
        if start and start.basis.size > whitening.size
        else None
    )
    # The previous map may fold over where it had no samples; then start again from the linear one.
    if fit is None or fit.cost > linear.cost:
        fit = nonlinear.fit(nonlinear.nearest(linear.map), max(rounds, COLD_ROUNDS))
    return MapFits(linear, fit)


def whitening_of(blocks: np.ndarray) -> MultiquadricBasis:
    """A linear basis that whitens a typical block. Loud blocks are scaled down, so no bang dominates."""
    offset = np.median(blocks.mean(axis=1), axis=0).astype(float)
    centred = blocks - offset
    covariances = centred.mT @ centred / blocks.shape[1]
    powers = np.trace(covariances, axis1=1, axis2=2)
    typical = np.quantile(powers, 0.75)
    covariance = np.average(covariances, axis=0, weights=typical / np.maximum(powers, typical))
    return MultiquadricBasis.linear(offset, np.ascontiguousarray(whitener(covariance, WHITENING_RIDGE).T))
