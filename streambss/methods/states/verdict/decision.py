"""Step 7: the verdict, from rows that the map had not seen when it mapped them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.sources import Sources
from streambss.core.verdict import TOO_EARLY, Assessment, Evidence, Reason, ReasonCode, Verdict
from streambss.methods.states.chart.surface import Unexplained, unexplained_by
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.moments.motion import RESOLVED, persistence, smoothness
from streambss.methods.states.verdict.factorisation import dependence, distinctness, unvisited

FEWEST_ROWS = 1000
INDEPENDENT = 0.12  # dependence must be safely below this for `separable`
PER_DIMENSION = 0.02  # added to INDEPENDENT for each dimension past two: more tests, and a coarser map
DEPENDENT = 0.3  # dependence must be safely above this for `inseparable`
DISTINCT = 0.15  # the least distinctness at which the separation is unique
MOST_ERROR = 0.04  # with a larger error, a failed fit may only lack samples, unless the dependence is huge
LEAST_SMOOTHNESS = -0.2  # below this the velocities under test are mostly noise, as in a slow drift
MOST_UNEXPLAINED = 0.25  # share of the features' variance that σ may miss
CLEAN = 0.06  # if σ misses less than this share, what it misses is not blamed for any dependence
MOST_HIDDEN = 0.06  # share of the features' variance that σ may miss as motion, rather than noise
MOST_UNVISITED = 0.1  # above this share, unvisited combinations of states are given as the reason
KNOWN_SURFACE_STEPS = 4000  # tested steps needed to trust the surface; on fewer, even noise seems to fit one


@dataclass(frozen=True)
class StateEvidence(Evidence):
    rows: int
    dependence: float  # between the sources, beyond chance
    dependence_error: float  # its standard error
    least_dependence: float  # the same for the best map that could be fitted to these rows
    distinctness: float  # how much that grows when the sources are deliberately remixed
    persistence: float  # the noisiest coordinate's autocorrelation
    smoothness: float  # the smoothest coordinate's correlation between successive steps
    unexplained: float  # the share of the features' variance that σ misses
    hidden: float  # the part of that which is motion
    unvisited: float  # the share of two sources' combinations of states that never occurred
    changed: bool  # whether the newest rows are clearly more dependent than the rest

    def to_arrays(self) -> Arrays:
        return {
            "rows": self.rows,
            "dependence": self.dependence,
            "dependence_error": self.dependence_error,
            "least_dependence": self.least_dependence,
            "distinctness": self.distinctness,
            "persistence": self.persistence,
            "smoothness": self.smoothness,
            "unexplained": self.unexplained,
            "hidden": self.hidden,
            "unvisited": self.unvisited,
            "changed": self.changed,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader) -> Self:
        return cls(
            rows=saved.integer("rows"),
            dependence=saved.number("dependence"),
            dependence_error=saved.number("dependence_error"),
            least_dependence=saved.number("least_dependence"),
            distinctness=saved.number("distinctness"),
            persistence=saved.number("persistence"),
            smoothness=saved.number("smoothness"),
            unexplained=saved.number("unexplained"),
            hidden=saved.number("hidden"),
            unvisited=saved.number("unvisited"),
            changed=saved.flag("changed"),
        )


StateAssessment = Assessment[StateEvidence]


def measure(
    features: np.ndarray,
    published: Segments,
    best_fit: np.ndarray,
    sources: Sources,
    lag: int,
    noise_steps: int,
) -> StateEvidence | None:
    """Test `published`, which must come from maps fitted without these rows. None if they are too few.

    A poor map fails on separable data too, so `best_fit` is measured beside it: σ at the same rows
    from the best map so far, which may have seen them.
    """
    if published.stencils(3, max(lag, noise_steps), len(published) + 1).shape[1] < FEWEST_ROWS:
        return None
    overall, fitted = dependence(published, sources, lag), published.with_values(best_fit)
    least = (overall if best_fit is published.values else dependence(fitted, sources, lag)).excess
    return StateEvidence(
        rows=len(published),
        dependence=overall.excess,
        dependence_error=overall.error,
        least_dependence=least,
        # A fit also removes chance correlations, which makes `least` negative. Remixing restores them, so
        # that part of the growth is discounted.
        distinctness=distinctness(fitted, sources, lag) + min(least, 0),
        persistence=float(persistence(published, noise_steps).min()),
        smoothness=float(smoothness(published, lag).max()),
        **unexplained_by(features, fitted, noise_steps)._asdict(),
        unvisited=unvisited(best_fit, sources),
        changed=is_newly_dependent(published, sources, lag, overall.excess),
    )


def is_newly_dependent(published: Segments, sources: Sources, lag: int, usual: float) -> bool:
    """Whether the newest steps are clearly more dependent than `usual`."""
    newest = published.newest(max(FEWEST_ROWS, len(published) // 12))
    if newest.stencils(3, lag, len(newest)).shape[1] < FEWEST_ROWS / 2:
        return False
    recent = dependence(newest, sources, lag)
    return recent.excess - 4 * recent.error > usual + INDEPENDENT + recent.chance / 2


def decide(evidence: StateEvidence | None, sources: Sources, previous: Verdict) -> StateAssessment:
    """The verdict and its reason. For a single source, `evidence` is about its best split in two."""
    if evidence is None:
        return TOO_EARLY
    if doubt := _unresolved(evidence, sum(sources)):
        return Assessment(Verdict.UNDECIDED, doubt, evidence)
    if sources == (1,) and not evidence.changed:
        return Assessment(Verdict.INSEPARABLE, Reason(ReasonCode.SINGLE_STATE), evidence)
    verdict, code = _by_dependence(evidence, sources, previous)
    figures = {
        "sources": len(sources),
        "dimensions": sum(sources),
        "dependence": evidence.dependence,
        "dependence_error": evidence.dependence_error,
        "unvisited": evidence.unvisited,
    }
    return Assessment(verdict, Reason(code, figures), evidence)


def knows_surface(assessment: StateAssessment) -> bool:
    """Whether σ has been shown to be the whole state, so that steps off its surface mean a change."""
    has_changed = assessment.reason.code in (ReasonCode.MIXTURE_CHANGED, ReasonCode.GAIN_CHANGED)
    if has_changed or assessment.verdict in (Verdict.SEPARABLE, Verdict.INSEPARABLE):
        return True
    evidence = assessment.evidence
    return bool(evidence and evidence.rows >= KNOWN_SURFACE_STEPS and evidence.hidden < MOST_HIDDEN)


def has_plausible_sources(assessment: StateAssessment) -> bool:
    """Whether the sources are probably the right ones, so that only the map needs work."""
    evidence = assessment.evidence
    is_near = (
        evidence
        and max(evidence.least_dependence, 0) + 2 * evidence.dependence_error < INDEPENDENT
        and evidence.hidden < MOST_HIDDEN / 3
    )
    return assessment.verdict == Verdict.SEPARABLE or bool(is_near)


def _by_dependence(
    evidence: StateEvidence, sources: Sources, previous: Verdict
) -> tuple[Verdict, ReasonCode]:
    """Verdicts use hysteresis, so that they do not flicker: the error margin applies only on entry."""
    error = evidence.dependence_error
    low, high = sorted(max(value, 0) for value in (evidence.dependence, evidence.least_dependence))
    precise = error < max(MOST_ERROR, low / 20)
    coupled = low > DEPENDENT and (
        previous == Verdict.INSEPARABLE or (precise and low - 4 * error > DEPENDENT)
    )
    margin = 0 if previous == Verdict.SEPARABLE else 2 * error
    is_clean = evidence.unexplained < CLEAN  # otherwise the dependence may come from what σ misses
    limit = INDEPENDENT + is_clean * PER_DIMENSION * (sum(sources) - 2)
    independent = high + margin < limit and len(sources) > 1
    if coupled and len(sources) == 1:
        return Verdict.INSEPARABLE, ReasonCode.SINGLE_COUPLED_SOURCE
    if coupled and sources == (1, 1):
        return Verdict.INSEPARABLE, ReasonCode.COUPLED_STATES
    if coupled:
        return Verdict.UNDECIDED, ReasonCode.WRONG_GROUPING
    if evidence.changed:
        return Verdict.UNDECIDED, ReasonCode.NEWLY_DEPENDENT
    if independent and evidence.distinctness - 2 * margin > DISTINCT:
        return Verdict.SEPARABLE, ReasonCode.INDEPENDENT_MOTION
    if independent:
        return Verdict.UNDECIDED, ReasonCode.NOT_UNIQUE
    if evidence.hidden > MOST_HIDDEN / 3 and not is_clean:
        return Verdict.UNDECIDED, ReasonCode.HIDDEN_DEPENDENCE
    if evidence.unvisited > MOST_UNVISITED:
        return Verdict.UNDECIDED, ReasonCode.UNVISITED_STATES
    return Verdict.UNDECIDED, ReasonCode.INEXACT_MAP if precise and high > limit else ReasonCode.INCONCLUSIVE


def _unresolved(evidence: StateEvidence, dimensions: int) -> Reason | None:
    """Why σ may not be the state, or None. Checked first, because noise is independent of everything."""
    if evidence.persistence < RESOLVED or evidence.smoothness < LEAST_SMOOTHNESS:
        return Reason(ReasonCode.NOISY_STATES, {"dimensions": dimensions})
    return shortfall(Unexplained(evidence.unexplained, evidence.hidden), dimensions)


def shortfall(shares: Unexplained, dimensions: int) -> Reason | None:
    """Why coordinates that leave these shares unexplained are not the whole state; None if they are."""
    if shares.hidden > MOST_HIDDEN:
        return Reason(ReasonCode.TOO_MANY_DIMENSIONS, {"dimensions": dimensions, "hidden": shares.hidden})
    if shares.unexplained > MOST_UNEXPLAINED:
        return Reason(ReasonCode.NOISY_SIGNAL, {"unexplained": shares.unexplained})
    return None
