"""Step 7 for a linear or bent map: which outputs are coupled, and whether the sources are independent."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.sources import Sources, axes_of, owners
from streambss.core.verdict import Assessment, Evidence, Reason, ReasonCode, Verdict
from streambss.methods.states.chart.time_scales import column_lags, measure_time_scales
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.grouping import PairDependences
from streambss.methods.states.likelihood.linear import LinearMap
from streambss.methods.states.likelihood.scores import BLOCK, Curvature
from streambss.methods.states.verdict.decision import DEPENDENT, DISTINCT, INDEPENDENT, MOST_HIDDEN
from streambss.methods.states.verdict.factorisation import (
    MOST_FOR_PRODUCTS,
    Dependence,
    dependence,
    distinctness,
    pairwise_dependence,
)

LONGEST_LAG = 32  # steps
MOST_ERROR = 0.1  # if the dependence's standard error is larger, the test could miss a poor map
MOST_CHANCE = 1.5  # a higher chance level means phase-locked outputs, which time shifts cannot decouple
DITHER = 0.05  # the range of the noise that masks negligible leaks, in standard deviations: −37 dB
LEAST_SEPARATION_DB = 10
# If the dependence is within four standard errors of this, a more flexible map has nothing to gain.
EXACT = 0.02

NO_DEPENDENCE = Dependence(0.0, 0.0, 0.0)


@dataclass(frozen=True)
class LikelihoodEvidence(Evidence):
    rows: int
    dependence: float  # between the two most dependent sources, beyond chance
    dependence_error: float  # its standard error
    hidden: float  # the share of the measurements' variance that is motion which σ misses
    source_dependence: tuple[float, ...]  # for each source, the most that it has with another
    separation_db: tuple[float, ...]  # for each source of a linear map, its power over the others' in it

    def of_sources(self, order: tuple[int, ...]) -> "LikelihoodEvidence":
        return replace(
            self,
            source_dependence=tuple(self.source_dependence[k] for k in order),
            separation_db=tuple(self.separation_db[k] for k in order if self.separation_db),
        )

    def to_arrays(self) -> Arrays:
        return vars(self)

    @classmethod
    def from_arrays(cls, saved: ArrayReader) -> Self:
        return cls(
            rows=saved.integer("rows"),
            dependence=saved.number("dependence"),
            dependence_error=saved.number("dependence_error"),
            hidden=saved.number("hidden"),
            source_dependence=saved.numbers("source_dependence"),
            separation_db=saved.numbers("separation_db"),
        )


LikelihoodAssessment = Assessment[LikelihoodEvidence]


def lags_of(sigma: Segments) -> np.ndarray:
    """A lag for each output, because at a quick output's lag a slow one's motion would be only noise."""
    return column_lags(sigma, min(LONGEST_LAG, sigma.longest_lag(8)))


def dithered(sigma: Segments) -> Segments:
    """σ plus faint noise. Without it, ranks would magnify any leak where a source is steady or still."""
    noise = np.random.default_rng(0).random(sigma.values.shape, np.float32) - np.float32(0.5)
    return sigma.with_values(sigma.values + DITHER * sigma.values.std(axis=0) * noise)


def pairs_of(sigma: Segments, sources: Sources | None = None) -> PairDependences:
    return pairwise_dependence(dithered(sigma), lags_of(sigma), sources)


def held_out_misfit(pairs: PairDependences, hidden: float) -> float:
    """The criterion of model selection among the linear map, the bent maps and the chart. Lower is better.

    A map that misses a source is never preferred, however independent the rest are.
    """
    shared = sum(max(found.excess - 2 * found.error, 0) for found in pairs.values())
    return shared + (np.inf if hidden > MOST_HIDDEN else 10 * max(hidden - MOST_HIDDEN / 2, 0))


def shows_no_dependence(assessment: LikelihoodAssessment) -> bool:
    evidence, code = assessment.evidence, assessment.reason.code
    has_passed = code in (ReasonCode.INDEPENDENT_MOTION, ReasonCode.NOT_UNIQUE, ReasonCode.SOME_NOT_UNIQUE)
    return bool(has_passed and evidence and evidence.dependence - 4 * evidence.dependence_error < EXACT)


def linear_separations(
    linear: LinearMap, rows: np.ndarray, sigma: Segments, sources: Sources, previous: Verdict
) -> np.ndarray:
    """Each source's separation in dB on unseen `rows`; 0 if it cannot be told from another source."""
    owner, (leaks, curvature) = (
        np.array(owners(sources)),
        linear.leak_powers(rows, has_learnt_them=previous != Verdict.LEARNING),
    )
    # Blocks shorter than the motion's own time scale are not independent evidence.
    lags = column_lags(sigma, len(sigma) // 8, across_gaps=True)
    blocks = curvature.blocks * np.minimum(1, BLOCK / (16 * np.minimum.outer(lags, lags)))
    hysteresis = 2 if previous == Verdict.SEPARABLE else 1
    least = _chance_distinctness(curvature, blocks) / hysteresis
    leaks = np.where(curvature.distinctness > least, leaks, 1)
    leaked = (leaks * (owner[:, None] != owner)).sum(axis=1).clip(1e-6, 1)
    return np.array([10 * np.log10(1 / leaked[own].mean()) for own in axes_of(sources)])


def _chance_distinctness(curvature: Curvature, blocks: np.ndarray) -> np.ndarray:
    """A bound on the distinctness that overfitted scores give to Gaussian sources with one spectrum.

    It is 1.4 times a fit to the 99th percentile of simulated white, resonant and low-passed noises.
    """
    bandwidths = curvature.bands.sum(axis=1)
    return (70 + 1700 / np.minimum.outer(bandwidths, bandwidths)) * (1 + 10 / curvature.blocks) / blocks


def assess(
    sigma: Segments,
    pairs: PairDependences,
    sources: Sources,
    hidden: float,
    separations: np.ndarray | None,
    previous: Verdict,
) -> LikelihoodAssessment:
    """The verdict on `sigma`, which must come from unseen steps. Only a linear map has `separations`.

    The verdict is never `inseparable`, because these maps may fail where the chart does not.
    """
    owner, lags = owners(sources), lags_of(sigma)
    between = [(owner[i], owner[j], found) for (i, j), found in pairs.items() if owner[i] != owner[j]]
    tests = [found for *_, found in between]
    if between and len(owner) <= MOST_FOR_PRODUCTS:
        # A coupling may show only in how the velocities change, which is sooner than the states do.
        turning = [measure_time_scales(sigma.with_values(own[:, None])).turning_lag for own in sigma.values.T]
        tests.append(dependence(dithered(sigma), sources, np.minimum(turning, sigma.longest_lag(4))))
    # The largest of many figures exceeds chance by more, so the allowance grows with their number.
    allowance = np.log(max(len(between), 1)) / 2
    worst = max(tests, key=lambda found: found.excess - allowance * found.error, default=NO_DEPENDENCE)
    own = np.zeros(len(sources))
    for a, b, found in between:
        own[[a, b]] = np.maximum(own[[a, b]], found.excess)
    if separations is not None:  # a leak can be measured only between outputs that are nearly independent
        separations = np.where(own > DEPENDENT, 0.0, separations)
    in_db = () if separations is None or not between else tuple(separations.round(1).tolist())
    evidence = LikelihoodEvidence(
        len(sigma), worst.excess, worst.error, hidden, tuple(own.round(3).tolist()), in_db
    )

    figures: dict[str, float] = {"sources": len(sources), "dimensions": len(owner)}
    if hidden > MOST_HIDDEN:
        reason = Reason(ReasonCode.TOO_MANY_DIMENSIONS, {**figures, "hidden": hidden})
        return Assessment(Verdict.UNDECIDED, reason, evidence)
    if not between:
        return Assessment(Verdict.UNDECIDED, Reason(ReasonCode.NOT_SPLIT, figures), evidence)
    # The margin, in standard errors, is looser once `separable`, so that the verdict does not flicker.
    margin = (-1 if previous == Verdict.SEPARABLE else 1) - allowance
    figures |= {"dependence": worst.excess, "dependence_error": worst.error}
    if separations is None:
        passed = len(sources) * (distinctness(sigma, sources, int(lags.min())) - 2 * worst.error > DISTINCT)
    else:
        passed = int(np.count_nonzero(separations >= LEAST_SEPARATION_DB))
    is_weak = np.median([t.error for t in tests]) > MOST_ERROR or max(t.chance for t in tests) > MOST_CHANCE
    if worst.excess + margin * worst.error > INDEPENDENT or is_weak:
        code = (
            ReasonCode.INEXACT_MAP
            if worst.excess - 4 * worst.error > INDEPENDENT
            else ReasonCode.INCONCLUSIVE
        )
    elif passed < len(sources):
        code, figures["passed"] = ReasonCode.SOME_NOT_UNIQUE if passed else ReasonCode.NOT_UNIQUE, passed
    else:
        return Assessment(Verdict.SEPARABLE, Reason(ReasonCode.INDEPENDENT_MOTION, figures), evidence)
    return Assessment(Verdict.UNDECIDED, Reason(code, figures), evidence)
