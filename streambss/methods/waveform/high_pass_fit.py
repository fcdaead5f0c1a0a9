"""Fit the high-pass filter and the map alternately, by the same likelihood.

Distortion can be undone only on the very waveform that it produced. A filter in between shifts that
waveform's phases and its baseline, so some distortion remains, fills the quiet patches and raises the cost.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streambss.core.numerics.sampling import subsampled
from streambss.methods.common.likelihood.bent import FOLD
from streambss.methods.common.likelihood.multiquadrics import SampleMap
from streambss.methods.common.likelihood.patches import PATCH, Patches, spectra
from streambss.methods.waveform.blocks import LENGTH, Blocks
from streambss.methods.waveform.high_pass import HIGHEST_ORDER, HighPass
from streambss.methods.waveform.likelihood import FLOOR
from streambss.methods.waveform.map_fit import WARM_ROUNDS, MapFits, fit_maps, whitening_of
from streambss.methods.waveform.store import UNSETTLED

ORDER_COST = 0.01  # each order of the filter must gain this many nats a sample
TOLERANCE = 0.002  # stop once a step's predicted gain is less than this
STRIDE = 5  # one sample in this many is enough for the mean log determinant
NUDGE = 1e-3  # the step of a finite difference, as a share of the samples' standard deviation
TO_DETECT = 48  # this many blocks suffice to detect a filter, which keeps the cost low if there is none
LINEAR_RANGE = 1.0  # the most that a step may change the log determinant, whose linearisation is unbounded
REWEIGHTINGS = 30  # iterations of reweighted least squares in a proposal


class Proposal(NamedTuple):
    high_pass: HighPass
    outputs: SampleMap  # from which to start the map's next fit
    cost: float  # as predicted


def fit_high_pass(blocks: Blocks, high_pass: HighPass, maps: MapFits, turns: int) -> tuple[HighPass, MapFits]:
    """Improve on `high_pass` and the `maps` fitted after it, with at most `turns` new fits of the maps.

    The order may rise or fall by one.
    """
    # Drift can hide a low corner frequency, so blocks whose drift is uncertain are left out. At least half
    # are kept, as fewer would be overfitted.
    lower_quartile, median = np.quantile(blocks.drift_variances, [0.25, 0.5], method="lower")
    settled = np.flatnonzero(blocks.drift_variances <= max(UNSETTLED * lower_quartile, median))
    likelihood = FilterLikelihood(
        blocks.where(settled if high_pass.order else subsampled(settled, TO_DETECT))
    )
    orders = range(max(high_pass.order - 1, 0), min(high_pass.order + 1, HIGHEST_ORDER) + 1)
    starts = [likelihood.at_order(high_pass, order) for order in orders]
    cost = likelihood.cost(high_pass, maps.bent.map)
    for _ in range(turns):
        proposals = (likelihood.proposal(start, maps.bent.map) for start in starts)
        proposal = min(proposals, key=lambda proposal: proposal.cost)
        if not proposal.cost < cost - TOLERANCE:
            break
        refitted = fit_maps(blocks.before(proposal.high_pass), proposal.outputs, WARM_ROUNDS)
        if not (new_cost := likelihood.cost(proposal.high_pass, refitted.bent.map)) < cost:
            break
        high_pass, maps, cost, starts = proposal.high_pass, refitted, new_cost, [proposal.high_pass]
    return high_pass, maps


class FilterLikelihood:
    """The cost of `Likelihood` as a function of the filter, on patches whose weights do not depend on it."""

    def __init__(self, blocks: Blocks) -> None:
        self._terms = [blocks.terms(order) for order in range(HIGHEST_ORDER + 1)]
        weights = Patches.of(whitening_of(blocks.samples).white(blocks.samples)).weights
        # In the lowest patch, a filter would gain just by flattening the sources' own spectra. Above it the
        # filter's gain is close to 1, so its determinant can be left out.
        weights[:, 0] = 0
        weights /= weights.sum() + 1e-30
        self._is_used, self._weights = weights > 0, weights[weights > 0]
        self._shares = np.repeat(weights.sum(axis=1) / LENGTH * STRIDE, LENGTH)[::STRIDE]

    def at_order(self, high_pass: HighPass, order: int) -> HighPass:
        """The nearest filter of that order, with a rest value that keeps the samples where the map is."""
        if order == high_pass.order:
            return high_pass
        coefficients = np.pad(high_pass.coefficients, [(0, 1), (0, 0)])[:order]
        rest = np.median((self._terms[0][0] - self._terms[order][0]).mean(axis=1), axis=0)
        return HighPass(coefficients, rest)

    def cost(self, high_pass: HighPass, outputs: SampleMap) -> float:
        samples = self._samples(high_pass)
        variances = np.square(self._patches(outputs(samples))).mean(axis=2)
        return self._total(variances, _log_determinants(outputs, samples[::STRIDE]) @ self._shares, high_pass)

    def proposal(self, start: HighPass, outputs: SampleMap) -> Proposal:
        """The best step δ of the filter's coefficients, with the patches and the log determinant linearised.

        A new filter moves the samples' extremes, where a map that undoes saturation is steepest. So a shift
        and a gain of each channel are fitted too; without them the steps are several times too short.
        """
        if not start.order:
            return Proposal(start, outputs, self.cost(start, outputs))
        patches, logs = self._linearised(start, outputs)
        # Each variance is a quadratic form in (1, δ), and reweighted least squares finds the minimum.
        forms, point = patches @ patches.mT / PATCH, np.eye(len(logs))[0]
        # A gain common to all channels leaves a linear map's cost as it is, so gains are held back by Σ g².
        damping = np.tile(np.r_[np.zeros(start.order + 1), 2.0], len(start.rest))
        for _ in range(REWEIGHTINGS):
            variances = np.tensordot(forms, np.outer(point, point)) + FLOOR
            gram = np.tensordot(self._weights / variances, forms)
            ridge = np.diag(damping + 1e-9 * gram.diagonal()[1:] + 1e-30)
            step = np.linalg.solve(gram[1:, 1:] + ridge, logs[1:] - gram[1:, 0])
            if not abs(step @ logs[1:]) < LINEAR_RANGE:
                break
            point[1:] = step
        cost = self._total(np.tensordot(forms, np.outer(point, point)), point @ logs, start)
        cost += damping @ point[1:] ** 2 / 2
        *steps, shifts, log_gains = point[1:].reshape(len(start.rest), -1).T
        moved = _after(outputs, shifts, np.exp(log_gains))
        return Proposal(replace(start, coefficients=start.coefficients + steps), moved, cost)

    def _linearised(self, high_pass: HighPass, outputs: SampleMap) -> tuple[np.ndarray, np.ndarray]:
        """The patches (outputs, patches, 1 + parameters, PATCH) and the mean log determinant.

        Each is followed by its derivatives: channel by channel, by the coefficients, a shift and a log gain.
        """
        samples = self._samples(high_pass)
        sigma, each_log = outputs(samples), _log_determinants(outputs, samples[::STRIDE])
        patches, logs = [self._patches(sigma)], [each_log @ self._shares]
        for channel, size in enumerate(NUDGE * samples.std(axis=0) + 1e-30):
            nudged = samples.copy()
            nudged[:, channel] += size
            slopes = (outputs(nudged) - sigma) / size
            log_slopes = (_log_determinants(outputs, nudged[::STRIDE]) - each_log) / size
            integrals = self._terms[high_pass.order][1:, ..., channel].reshape(high_pass.order, -1)
            for change in [*integrals, np.ones(len(samples)), samples[:, channel]]:
                patches.append(self._patches(slopes * change[:, None]))
                logs.append(log_slopes * change[::STRIDE] @ self._shares)
            logs[-1] += 1  # a gain has a determinant of its own
        return np.stack(patches, axis=2), np.array(logs)

    def _samples(self, high_pass: HighPass) -> np.ndarray:
        return high_pass.undone(self._terms[high_pass.order]).reshape(-1, len(high_pass.rest))

    def _patches(self, sigma: np.ndarray) -> np.ndarray:
        """(outputs, patches, PATCH): the spectra of σ, in the patches of nonzero weight."""
        found = spectra(sigma.T.reshape(sigma.shape[1], -1, LENGTH)).reshape(sigma.shape[1], -1, PATCH)
        return found.compress(self._is_used.ravel(), axis=1)

    def _total(self, variances: np.ndarray, log_determinant: float, high_pass: HighPass) -> float:
        data_term = (np.log(variances + FLOOR) @ self._weights).sum() / 2
        return float(data_term - log_determinant + ORDER_COST * high_pass.order)


def _after(outputs: SampleMap, shifts: np.ndarray, gains: np.ndarray) -> SampleMap:
    """The map x ↦ outputs(gains · x + shifts)."""
    basis = outputs.basis
    moved = replace(basis, offset=(basis.offset - shifts) / gains, to_white=gains[:, None] * basis.to_white)
    return replace(outputs, basis=moved)


def _log_determinants(outputs: SampleMap, samples: np.ndarray) -> np.ndarray:
    """log det ∂σ/∂x at each sample, with a floor where the map folds over."""
    determinants = np.linalg.det(outputs.jacobians(samples))
    median = np.median(determinants)
    return np.log(np.maximum(determinants * np.sign(median), FOLD * max(abs(median), 1e-300)))
