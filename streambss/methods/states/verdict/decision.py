"""Step 7: the verdict, from rows that the map had not seen when it mapped them."""

from dataclasses import dataclass

import numpy as np

from streambss.core.sources import MOST_DIMENSIONS, Sources
from streambss.core.verdict import Verdict
from streambss.methods.states.chart.surface import Unexplained, missed
from streambss.methods.states.moments.motion import RESOLVED, persistence, smoothness
from streambss.methods.states.moments.segments import Segments
from streambss.methods.states.verdict.factorisation import dependence, distinctness, unvisited

FEWEST_ROWS = 1000
INDEPENDENT = 0.12  # dependence must be safely below this for `separable`
PER_DIMENSION = 0.02  # more is allowed for each past the second: the tests are more, and the map coarser
DEPENDENT = 0.3  # and safely above this for `inseparable`
DISTINCT = 0.15  # the least distinctness at which the separation is unique
PRECISE = 0.04  # with a larger error, and no vast dependence, a failed fit may only lack samples
SMOOTH = -0.2  # below this the velocities under test are mostly noise, as in a slow drift
MOST_UNEXPLAINED = 0.25  # of the features' variance
CLEAN = 0.06  # likewise
MOST_HIDDEN = 0.06  # the same, counting only what persists: motion, not noise
MOST_UNVISITED = 0.1
SIMPLER = "fewer or simpler sources, less echo or more data would help"


@dataclass(frozen=True)
class StateEvidence:
    rows: int
    dependence: float  # between the sources, beyond chance
    dependence_error: float
    least_dependence: float  # the same for the best map that could be fitted to these rows
    distinctness: float  # how much that grows when the sources are blended again
    persistence: float  # of the noisiest coordinate
    smoothness: float  # of the smoothest
    unexplained: float  # the share of the features' variance that σ misses
    hidden: float  # the part of that which is motion
    unvisited: float  # the share of two sources' combinations of states that never occurred
    changed: bool  # the newest rows disagree with the rest


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    reason: str
    evidence: StateEvidence | None = None


TOO_EARLY = Assessment(Verdict.LEARNING, "too little data so far")
CHANGED = Assessment(Verdict.UNDECIDED, "the newest data do not fit; the mixture may have changed")
UNTESTED = Assessment(Verdict.UNDECIDED, "the sources have changed, and the new ones are still to be tested")
NO_SIGNAL = Assessment(
    Verdict.UNDECIDED, "the input is all zero, or a channel is never finite; check each channel"
)
TOO_SHORT = Assessment(Verdict.UNDECIDED, "the input was too short to learn from and test; give it more")


def measure(
    features: np.ndarray,
    published: Segments,
    best_fit: np.ndarray,
    sources: Sources,
    lag: int,
    noise_rows: int,
) -> StateEvidence | None:
    """Test `published`, which must come from maps fitted without these rows. None if they are too few.

    A poor map fails on separable data too, so `best_fit` is measured beside it: σ at the same rows
    from the best map so far, which may have seen them.
    """
    if published.stencils(3, max(lag, noise_rows), len(published) + 1).shape[1] < FEWEST_ROWS:
        return None
    overall, fitted = dependence(published, sources, lag), published.holding(best_fit)
    least = (overall if best_fit is published.values else dependence(fitted, sources, lag)).excess
    return StateEvidence(
        rows=len(published),
        dependence=overall.excess,
        dependence_error=overall.error,
        least_dependence=least,
        # A fit takes out chance correlations too, and a blend would only be bringing those back.
        distinctness=distinctness(fitted, sources, lag) + min(least, 0),
        persistence=float(persistence(published, noise_rows).min()),
        smoothness=float(smoothness(published, lag).max()),
        **missed(features, fitted, noise_rows)._asdict(),
        unvisited=unvisited(best_fit, sources),
        changed=_newly_dependent(published, sources, lag, overall.excess),
    )


def _newly_dependent(published: Segments, sources: Sources, lag: int, usual: float) -> bool:
    newest = published.newest(max(FEWEST_ROWS, len(published) // 12))
    if newest.stencils(3, lag, len(newest)).shape[1] < FEWEST_ROWS / 2:
        return False
    lately = dependence(newest, sources, lag)
    return lately.excess - 4 * lately.error > usual + INDEPENDENT + lately.chance / 2


def decide(evidence: StateEvidence | None, sources: Sources, previous: Verdict) -> Assessment:
    """For a single source, the evidence is about the best attempt to cut it in two."""
    if evidence is None:
        return TOO_EARLY
    if doubt := _unresolved(evidence, sum(sources)):
        return Assessment(Verdict.UNDECIDED, doubt, evidence)
    if sources == (1,) and not evidence.changed:
        return Assessment(Verdict.INSEPARABLE, "a single source with one degree of freedom", evidence)

    # A verdict takes a margin to reach and none to keep, so that it does not flicker.
    error = evidence.dependence_error
    low, high = sorted(max(value, 0) for value in (evidence.dependence, evidence.least_dependence))
    precise = error < max(PRECISE, low / 20)
    coupled = low > DEPENDENT and (
        previous == Verdict.INSEPARABLE or (precise and low - 4 * error > DEPENDENT)
    )
    margin = 0 if previous == Verdict.SEPARABLE else 2 * error
    is_clean = evidence.unexplained < CLEAN  # or the dependence may come from what σ misses
    limit = INDEPENDENT + is_clean * PER_DIMENSION * (sum(sources) - 2)
    independent = high + margin < limit and len(sources) > 1
    verdict = Verdict.UNDECIDED
    if coupled and len(sources) == 1:
        verdict, finding = Verdict.INSEPARABLE, f"a single source with {sum(sources)} coupled coordinates"
    elif coupled and len(sources) == 2 == sum(sources):
        verdict, finding = Verdict.INSEPARABLE, "the states are coupled, or there is only one"
    elif coupled:
        finding = "some of these sources are coupled, or come and go; another grouping may separate"
    elif evidence.changed:
        finding = CHANGED.reason
    elif independent and evidence.distinctness - 2 * margin > DISTINCT:
        verdict, finding = Verdict.SEPARABLE, f"{len(sources)} sources move independently"
    elif independent:
        finding = "blends of these sources may be just as independent as they are"
    elif evidence.hidden > MOST_HIDDEN / 3 and not is_clean:
        finding = f"too many degrees of freedom: these coordinates are tied by what they miss; {SIMPLER}"
    elif evidence.unvisited > MOST_UNVISITED:
        finding = (
            f"{evidence.unvisited:.0%} of the state space is unvisited; "
            "let each source move through its range while the others move through theirs"
        )
    elif precise and high > limit:
        finding = "the map is still inexact, or the sources are weakly coupled; more data may help"
    else:
        finding = "not clearly independent or coupled; more data may help"
    figure = f"dependence {max(evidence.dependence, 0):.2f} ± {2 * error:.2f}"
    return Assessment(verdict, f"{finding} ({figure}{' on unseen data' * (len(sources) > 1)})", evidence)


def _unresolved(evidence: StateEvidence, dimensions: int) -> str | None:
    """Noise is independent of everything, so σ must first be shown to be the state."""
    if evidence.persistence < RESOLVED or evidence.smoothness < SMOOTH:
        return (
            f"fewer than {dimensions} smoothly moving states stand out from the noise; "
            "a cleaner or more quickly sampled signal would help"
        )
    return shortfall(Unexplained(evidence.unexplained, evidence.hidden), dimensions)


def shortfall(shares: Unexplained, dimensions: int) -> str | None:
    """Why coordinates that miss so much are not the whole state, if they are not."""
    if shares.hidden > MOST_HIDDEN:
        limit = ", the most supported," * (dimensions == MOST_DIMENSIONS)
        return (
            f"too many degrees of freedom: {dimensions} coordinate(s){limit} miss {shares.hidden:.0%} "
            f"of the motion; {SIMPLER}"
        )
    if shares.unexplained > MOST_UNEXPLAINED:
        return f"{shares.unexplained:.0%} of the signal is noise to the model; a cleaner signal would help"
    return None
