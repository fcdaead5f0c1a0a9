"""Step 7: the verdict, from rows that the map had not seen when it mapped them."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from streambss.moments.sampling import spread
from streambss.moments.store import Stretches
from streambss.separation.factorisation import (
    MOST_ROWS,
    dependence,
    distinctness,
    persistence,
    residuals,
    smoothness,
)

FEWEST_ROWS = 1000
INDEPENDENT = 0.12  # dependence must be safely below this for `separable`
DEPENDENT = 0.3  # and safely above this for `inseparable`
DISTINCT = 0.15  # the least distinctness at which the separation is unique
PRECISE = 0.04  # with a larger error, and no vast dependence, a failed fit may only lack samples
RESOLVED = 0.6  # the least persistence of a coordinate that is more than noise
SMOOTH = -0.2  # below this the velocities under test are mostly noise, as in a slow drift
MOST_UNEXPLAINED = 0.25  # of the features' variance
MOST_HIDDEN = 0.06  # the same, counting only what persists: motion, not noise
NEWEST_ROWS = 500


class Verdict(StrEnum):
    LEARNING = "learning"
    SEPARABLE = "separable"
    INSEPARABLE = "inseparable"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Evidence:
    rows: int
    dependence: float  # between the sources, beyond chance
    dependence_error: float
    least_dependence: float  # the same for the best map that could be fitted to these rows
    distinctness: float  # how much that grows when the sources are blended again
    persistence: float  # of the noisiest coordinate
    smoothness: float  # of the smoothest
    unexplained: float  # the share of the features' variance that σ misses
    hidden: float  # the part of that which is motion
    changed: bool  # the newest rows disagree with the rest


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    reason: str
    evidence: Evidence | None = None


TOO_EARLY = Assessment(Verdict.LEARNING, "too little data so far")
TOO_SHORT = Assessment(Verdict.UNDECIDED, "the input was too short to learn from and test; give it more")


def measure(
    features: np.ndarray, published: Stretches, best_fit: np.ndarray, lag: int, noise_rows: int
) -> Evidence | None:
    """Test `published`, which must come from maps fitted without these rows. None if they are too few.

    A poor map fails on separable data too, so `best_fit` is measured beside it: σ at the same rows
    from the best map so far, which may have seen them.
    """
    if published.stencils(3, max(lag, noise_rows), len(published) + 1).shape[1] < FEWEST_ROWS:
        return None
    overall = dependence(published, lag)
    pairs = published.stencils(2, noise_rows, MOST_ROWS // 2).ravel()
    before, after = np.split(residuals(features[pairs], best_fit[pairs]), 2)
    return Evidence(
        rows=len(published),
        dependence=overall.excess,
        dependence_error=overall.error,
        least_dependence=dependence(published.holding(best_fit), lag).excess,
        distinctness=distinctness(published.holding(best_fit), lag),
        persistence=float(persistence(published, noise_rows).min()),
        smoothness=float(smoothness(published, lag).max()),
        unexplained=float(np.vdot(before, before) / len(before)),
        hidden=float(np.vdot(before, after) / len(before)),
        changed=_has_changed(features, published, lag, overall.excess),
    )


def _has_changed(features: np.ndarray, published: Stretches, lag: int, usual: float) -> bool:
    """Whether the newest rows have left the surface, or are more dependent than is `usual`."""
    older = spread(len(published) - NEWEST_ROWS, MOST_ROWS // 2)
    rows = np.r_[older, -NEWEST_ROWS:0]
    squared = (residuals(features[rows], published.values[rows]) ** 2).sum(axis=1)
    if np.median(squared[len(older) :]) > 0.02 + 3 * np.quantile(squared[: len(older)], 0.75):
        return True
    newest = published.newest(max(FEWEST_ROWS, len(published) // 12))
    if newest.stencils(3, lag, len(newest)).shape[1] < FEWEST_ROWS / 2:
        return False
    lately = dependence(newest, lag)
    return lately.excess - 4 * lately.error > usual + DEPENDENT + lately.chance


def decide(evidence: Evidence | None, sources: int, previous: Verdict) -> Assessment:
    if evidence is None:
        return TOO_EARLY
    if doubt := _unresolved(evidence, sources):
        return Assessment(Verdict.UNDECIDED, doubt, evidence)

    # A verdict takes a margin to reach and none to keep, so that it does not flicker.
    error = evidence.dependence_error
    low, high = sorted(max(value, 0) for value in (evidence.dependence, evidence.least_dependence))
    precise = error < max(PRECISE, low / 20)
    coupled = low > DEPENDENT and (
        previous == Verdict.INSEPARABLE or (precise and low - 4 * error > DEPENDENT)
    )
    margin = 0 if previous == Verdict.SEPARABLE else 2 * error
    independent = high + margin < INDEPENDENT
    verdict = Verdict.UNDECIDED
    if coupled:
        verdict, finding = Verdict.INSEPARABLE, f"the states are coupled, or fewer than {sources}"
    elif evidence.changed:
        finding = "the newest data do not fit; the mixture may have changed"
    elif independent and evidence.distinctness - 2 * margin > DISTINCT:
        verdict, finding = Verdict.SEPARABLE, f"{sources} sources move independently"
    elif independent:
        finding = "blends of these sources may be just as independent as they are"
    elif precise and high > INDEPENDENT:
        finding = "the map is still inexact, or the sources are weakly coupled"
    else:
        finding = "not clearly independent or coupled; more data may help"
    figure = f"dependence {max(evidence.dependence, 0):.2f} ± {2 * error:.2f} on unseen data"
    return Assessment(verdict, f"{finding} ({figure})", evidence)


def _unresolved(evidence: Evidence, sources: int) -> str | None:
    """Noise is independent of everything, so σ must first be shown to be the state."""
    if evidence.persistence < RESOLVED or evidence.smoothness < SMOOTH:
        return (
            f"fewer than {sources} smoothly moving states stand out from the noise; "
            "a cleaner or more quickly sampled signal would help"
        )
    if evidence.hidden > MOST_HIDDEN:
        return (
            f"{sources} coordinates miss {evidence.hidden:.0%} of the motion; "
            "the signal has more degrees of freedom, or has changed"
        )
    if evidence.unexplained > MOST_UNEXPLAINED:
        return f"{evidence.unexplained:.0%} of the signal is noise to the model; a cleaner signal would help"
    return None
