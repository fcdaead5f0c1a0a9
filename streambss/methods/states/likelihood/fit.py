"""Fit a linear, bent or layered map to some steps, test it on others, and keep it up to date."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from streambss.core.arrays import ArrayReader, Arrays, optional
from streambss.core.numerics.linear import regress, standardised
from streambss.core.numerics.sampling import subsampled
from streambss.core.sources import MOST_SOURCES, Sources, owners
from streambss.core.verdict import TOO_EARLY, Assessment, DegenerateError, ReasonCode, Verdict
from streambss.methods.states.chart.surface import residuals
from streambss.methods.states.features.pauses import outside_pauses
from streambss.methods.states.features.scaling import robust_units
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.grouping import PairDependences, best_groups, coupled_groups
from streambss.methods.states.fit.nuisance import nuisance_channels
from streambss.methods.states.likelihood.bent import BentMap, fit_bent_map
from streambss.methods.states.likelihood.components import Components, is_memoryless
from streambss.methods.states.likelihood.flow import LayeredMap, fit_layered_map
from streambss.methods.states.likelihood.linear import LinearMap, fit_linear_map
from streambss.methods.states.likelihood.scores import BLOCK
from streambss.methods.states.likelihood.verdict import (
    LikelihoodAssessment,
    LikelihoodEvidence,
    assess,
    held_out_misfit,
    linear_separations,
    pairs_of,
    shows_no_dependence,
)
from streambss.methods.states.verdict.decision import DEPENDENT, INDEPENDENT, MOST_HIDDEN

FEWEST_TESTED = 6 * BLOCK  # steps
MOST_TRIPLES = 1400  # how many triples of successive steps are examined for hidden motion
STUCK_STEPS = 4 * BLOCK + 1  # this many equal steps are a pause, or a logger that repeats its last row
# A step is a glitch if its distance from the median is over BEYOND_RARE times the 99.9th percentile of such
# distances, so that spikes or blinks which recur are kept as a source. That limit is clipped to the range
# BEYOND_USUAL, in multiples of the 95th percentile.
BEYOND_RARE, BEYOND_USUAL = 5, (30, 1e4)
# A map replaces another if its misfit is below this share of the other's, less this margin.
CLEARLY_BETTER, MISFIT_MARGIN = 0.7, 0.01

SensorMap = LinearMap | BentMap | LayeredMap


def is_testable(steps: Segments) -> bool:
    return len(steps) >= FEWEST_TESTED and steps.stencils(5, 1, FEWEST_TESTED).shape[1] >= FEWEST_TESTED // 2


class Split(NamedTuple):
    """The steps, divided by alternate segments into a training set and a held-out set."""

    fitted: Segments
    held_out: Segments

    @classmethod
    def of(cls, steps: Segments) -> Self:
        length = BLOCK * min(max(len(steps) // (32 * BLOCK), 1), 8)
        is_fitted = np.arange(len(steps)) // length % 2 == 0
        held_out = steps.where(~is_fitted)
        return cls(steps.where(is_fitted), held_out) if is_testable(held_out) else cls(steps, steps[:0])


@dataclass(frozen=True, eq=False)
class LikelihoodFit:
    """A map, the grouping of its outputs into sources, and the result of its last test."""

    map: SensorMap
    sources: Sources
    assessment: LikelihoodAssessment
    misfit: float  # `held_out_misfit`

    @property
    def needs_no_bend(self) -> bool:
        """Whether this is a linear map that leaves no dependence."""
        return (
            isinstance(self.map, LinearMap)
            and max(self.sources) == 1
            and shows_no_dependence(self.assessment)
        )

    @property
    def is_exact(self) -> bool:
        return self.needs_no_bend and self.is_separable

    @property
    def is_separable(self) -> bool:
        return self.assessment.verdict == Verdict.SEPARABLE

    @property
    def is_suspect(self) -> bool:
        """Whether the map had passed its test and then failed one check, perhaps only through an artefact."""
        return self.assessment.reason.code == ReasonCode.NEWLY_DEPENDENT

    def tested(self, steps: Segments, sigma: np.ndarray) -> "LikelihoodFit":
        """This fit with a new verdict, from `sigma`: its output for `steps` that it had not learnt from."""
        previous = Verdict.SEPARABLE if self.is_suspect else self.assessment.verdict
        try:
            return _tested(self.map, steps, sigma, self.sources, previous)
        except DegenerateError as cause:
            return replace(self, assessment=cause.assessment, misfit=np.inf)

    def has_changed(self, steps: Segments, sigma: np.ndarray) -> bool:
        """Whether these unseen steps hide more motion, or are clearly more dependent, than before."""
        verdict, usual = self.assessment.verdict, self.assessment.evidence
        is_restarted = verdict == Verdict.LEARNING and self.misfit < INDEPENDENT
        if not ((self.is_separable or self.is_suspect or is_restarted) and is_testable(steps)):
            return False
        hidden, dependence = (max(usual.hidden, 0), max(usual.dependence, 0)) if usual else (0, 0)
        owner, errors = owners(self.sources), 4 + 2 * np.log(max(len(self.sources) / 2, 1))
        return _hidden(self.map, steps, sigma) > MOST_HIDDEN / 2 + 3 * hidden or any(
            found.excess - errors * found.error > dependence + INDEPENDENT + found.chance / 2
            for (i, j), found in pairs_of(steps.with_values(sigma), self.sources).items()
            if owner[i] != owner[j]
        )

    def to_arrays(self) -> Arrays:
        return {
            "linear": optional(self.map if isinstance(self.map, LinearMap) else None),
            "bent": optional(self.map if isinstance(self.map, BentMap) else None),
            "layered": optional(self.map if isinstance(self.map, LayeredMap) else None),
            "sources": self.sources,
            "assessment": self.assessment.to_arrays(),
            "misfit": self.misfit,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int) -> Self:
        sources = saved.integers("sources", least=1)
        linear, bent, layered = map(saved.optional, ("linear", "bent", "layered"))
        found: SensorMap
        if linear:
            found = LinearMap.from_arrays(linear, width)
            saved.require(len(found.unmixing) == sum(sources), "sources")
        elif layered:
            found = LayeredMap.from_arrays(layered, width, sum(sources))
        else:
            saved.require(bent is not None, "bent.present")
            found = BentMap.from_arrays(saved.part("bent"), width, sum(sources))
        assessment = Assessment.from_arrays(saved.part("assessment"), LikelihoodEvidence.from_arrays)
        if evidence := assessment.evidence:
            counts = len(evidence.source_dependence), len(evidence.separation_db) or len(sources)
            saved.require(counts == (len(sources),) * 2, "sources")
        return cls(found, sources, assessment, saved.number("misfit"))


def usable(steps: Segments) -> np.ndarray:
    """A mask of the steps that are neither glitches nor in a pause that all sources share."""
    units = robust_units(steps.values)
    offsets = (steps.values - np.median(subsampled(steps.values, 500), axis=0)) / units
    distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    usual, rare = np.quantile(distances, [0.95, 0.999], method="lower")
    kept = distances <= np.clip(BEYOND_RARE * rare, *usual * np.array(BEYOND_USUAL))
    kept[kept] = outside_pauses((steps.values if kept.all() else steps.values[kept]) / units, noise_steps=1)
    is_repeat = np.r_[False, (steps.values[1:] == steps.values[:-1]).all(axis=1)]
    is_stuck = maximum_filter1d(minimum_filter1d(is_repeat, STUCK_STEPS), STUCK_STEPS)
    return kept & ~is_stuck if np.count_nonzero(kept & ~is_stuck) >= 2 * FEWEST_TESTED else kept


def linear_candidate(
    split: Split, requested: Sources | None, start: LikelihoodFit | None, has_history: bool
) -> LikelihoodFit:
    """Fit a linear map to the training steps, then group and test its outputs on the held-out ones."""
    rows = split.fitted.values
    components = Components.of(rows)
    size = sum(requested) if requested else min(components.above_noise, MOST_SOURCES)
    if size > len(components.variances):
        raise DegenerateError(ReasonCode.FEW_DIRECTIONS, dimensions=size)
    linear = fit_linear_map(
        rows, components, size, start.map if start and isinstance(start.map, LinearMap) else None, has_history
    )

    def grouped(found: LinearMap) -> LikelihoodFit:
        return _grouped(found if requested else found.without_noise(rows), split.held_out, requested)

    fit = grouped(linear)
    if not INDEPENDENT < fit.misfit < np.inf or max(fit.sources) > 3:
        return fit
    # An equal blend of two similar sources is a local optimum, so dependent pairs get a second start.
    pairs = pairs_of(split.held_out.with_values(linear(split.held_out.values)))
    turned, free = linear.unmixing.copy(), set(range(size))
    for pair in sorted(pairs, key=lambda pair: -pairs[pair].excess):
        if pairs[pair].excess > INDEPENDENT and free.issuperset(pair):
            turned[list(pair)] = np.array([[1, 1], [1, -1]]) @ turned[list(pair)]
            free -= set(pair)
    again = grouped(fit_linear_map(rows, components, size, replace(linear, unmixing=turned), has_history))
    return again if is_clearly_better(again.misfit, fit.misfit) else fit


def bent_if_better(
    split: Split, requested: Sources | None, best: LikelihoodFit, on_surface: bool
) -> LikelihoodFit:
    """Fit and test a layered map and then a bent one, and return whichever is clearly better than `best`."""
    used, size = ~nuisance_channels(split.fitted), sum(requested or ()) or None
    with suppress(DegenerateError, np.linalg.LinAlgError):
        if layered := fit_layered_map(split.fitted, used, size):
            candidate = _grouped(layered, split.held_out, requested)
            # So flexible a map reduces almost any dependence, so it must remove nearly all of it.
            if candidate.misfit < DEPENDENT and _is_preferred(candidate, best, split):
                best = candidate
            if best is candidate and best.is_separable:
                return best
    with suppress(DegenerateError, np.linalg.LinAlgError):
        if bent := fit_bent_map(split.fitted, used, size, on_surface):
            candidate = _grouped(bent, split.held_out, requested)
            return candidate if _is_preferred(candidate, best, split) else best
    return best


def _is_preferred(candidate: LikelihoodFit, best: LikelihoodFit, split: Split) -> bool:
    """A map that merges several sources into one never is.

    Some nonlinear map makes any memoryless outputs independent (Darmois), so that alone proves nothing.
    """
    return (
        is_clearly_better(candidate.misfit, best.misfit)
        and not len(candidate.sources) == 1 < len(best.sources)
        and not is_noise_like(candidate.map(split.held_out.values))
    )


def is_noise_like(sigma: np.ndarray) -> bool:
    """Whether two or more outputs have no memory."""
    centred = (sigma - sigma.mean(axis=0)).T
    return bool(np.count_nonzero(is_memoryless(centred[:, :-1], centred[:, 1:])) > 1)


def is_clearly_better(misfit: float, other: float) -> bool:
    return misfit < CLEARLY_BETTER * other - MISFIT_MARGIN


def hidden_motion(steps: Segments, sigma: np.ndarray, used: np.ndarray) -> float:
    """The share of the `used` channels' variance that moves, and that `sigma` does not explain."""
    values, triples = steps.values[:, used], steps.stencils(3, 1, MOST_TRIPLES).ravel()
    return _moving(residuals(values[triples] / robust_units(values), sigma[triples]))


def _moving(residues: np.ndarray) -> float:
    """The larger absolute autocovariance at lags 1 and 2, from three stacked blocks of successive steps.

    Lag 1 alone would miss a hum near a quarter of the sampling rate, and a higher hum's value is negative.
    """
    first, *later = np.split(residues, 3)
    return max(abs(float(np.vdot(first, own))) for own in later) / max(len(first), 1)


def _hidden(found: SensorMap, steps: Segments, sigma: np.ndarray) -> float:
    """The hidden motion. These maps are invertible, so it is 0 if there is an output for each channel."""
    used = found.channels
    if sigma.shape[1] >= np.count_nonzero(used):
        return 0.0
    if not isinstance(found, LinearMap):
        return hidden_motion(steps, sigma, used)
    triples = steps.stencils(3, 1, MOST_TRIPLES).ravel()
    channels, outputs = standardised(steps.values[triples][:, used]), standardised(sigma[triples])
    return _moving(channels - outputs @ regress(outputs, channels)) / channels.shape[1]


def _grouped(found: SensorMap, held_out: Segments, requested: Sources | None) -> LikelihoodFit:
    """Group coupled outputs into sources, and test those sources on the `held_out` steps."""
    sigma = found(held_out.values)
    size = sigma.shape[1]
    if not len(held_out):
        return LikelihoodFit(found, requested or (1,) * size, TOO_EARLY, np.inf)
    if requested and max(requested) == 1:
        return _tested(found, held_out, sigma, requested, Verdict.LEARNING)
    pairs = pairs_of(held_out.with_values(sigma))
    groups = best_groups(pairs, requested) if requested else coupled_groups(pairs, size)
    order = np.concatenate(groups)
    known = pairs if len(groups) == size else None
    return _tested(
        found.of_outputs(order), held_out, sigma[:, order], tuple(map(len, groups)), Verdict.LEARNING, known
    )


def _tested(
    found: SensorMap,
    steps: Segments,
    values: np.ndarray,
    sources: Sources,
    previous: Verdict,
    pairs: PairDependences | None = None,
) -> LikelihoodFit:
    sigma = steps.with_values(values)
    pairs, hidden = pairs or pairs_of(sigma, sources), _hidden(found, steps, values)
    separations = (
        linear_separations(found, steps.values, sigma, sources, previous)
        if isinstance(found, LinearMap)
        else None
    )
    assessment = assess(sigma, pairs, sources, hidden, separations, previous)
    return LikelihoodFit(found, sources, assessment, held_out_misfit(pairs, hidden))


def with_steps(fit: LikelihoodFit, new: Segments, stored: Segments, retention: float) -> LikelihoodFit:
    """Update the map: a linear one by a Newton step on the `new` steps, another by a refit to `stored`."""
    if isinstance(fit.map, LinearMap):
        return replace(fit, map=fit.map.with_rows(new.values, retention))
    with suppress(DegenerateError, np.linalg.LinAlgError):
        return replace(fit, map=fit.map.refitted(stored))
    return fit


def with_held_out(fit: LikelihoodFit, split: Split, steps: Segments) -> LikelihoodFit:
    """After the test, learn from all the `steps`. A linear map that failed is fitted to them anew."""
    if not isinstance(old := fit.map, LinearMap) or fit.is_separable or max(fit.sources) > 1:
        return with_steps(fit, split.held_out, steps, 1.0)
    components = Components.of(steps.values)
    return replace(
        fit, map=fit_linear_map(steps.values, components, len(old.unmixing), old, old.ignores_order)
    )
