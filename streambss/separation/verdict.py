"""Step 7: the verdict, from rows that the map had not seen when it mapped them."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from streambss.moments.store import Stretches
from streambss.separation.factorisation import dependence, persistence, residuals

FEWEST_ROWS = 1000
INDEPENDENT = 0.12  # dependence must be safely below this for `separable`
DEPENDENT = 0.25  # and safely above this for `inseparable`
RESOLVED = 0.6  # the least persistence of a coordinate that is more than noise
MOST_UNEXPLAINED = 0.25  # of the features' variance
MOST_HIDDEN = 0.05  # the same, counting only what persists: motion, not noise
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
    persistence: float  # of the noisiest coordinate
    unexplained: float  # the share of the features' variance that σ misses
    hidden: float  # the part of that which is motion
    changed: bool  # the newest rows disagree with the rest


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    reason: str
    evidence: Evidence | None = None


TOO_EARLY = Assessment(Verdict.LEARNING, "too little data so far")


def assess(
    features: np.ndarray, sigma: Stretches, best_fit: np.ndarray | None, lag: int, noise_rows: int
) -> Assessment:
    """Judge `sigma`, which must come from maps that were fitted without these rows.

    A poor map fails on separable data too, so `inseparable` also needs `best_fit` to fail: σ at the
    same rows from the best map that has seen them.
    """
    if sigma.stencils(2, max(lag, noise_rows), len(sigma) + 1).shape[1] < FEWEST_ROWS:
        return TOO_EARLY
    evidence = _measure(features, sigma, best_fit, lag, noise_rows)
    return Assessment(*decide(evidence, sources=sigma.values.shape[1]), evidence)


def _measure(
    features: np.ndarray, sigma: Stretches, best_fit: np.ndarray | None, lag: int, noise_rows: int
) -> Evidence:
    overall = dependence(sigma, lag)
    missed = residuals(features, sigma.values)
    squared = np.einsum("ij,ij->i", missed, missed)
    before, after = missed[sigma.stencils(2, noise_rows, 4000)]
    changed = np.median(squared[-NEWEST_ROWS:]) > 0.02 + 3 * np.quantile(squared, 0.75)
    newest = sigma.newest(max(FEWEST_ROWS, len(sigma) // 8))
    if newest.stencils(2, lag, len(newest)).shape[1] > FEWEST_ROWS / 2:
        lately = dependence(newest, lag)
        changed |= lately.excess - 4 * lately.error > DEPENDENT + lately.chance
    return Evidence(
        rows=len(sigma),
        dependence=overall.excess,
        dependence_error=overall.error,
        least_dependence=0.0 if best_fit is None else dependence(sigma.holding(best_fit), lag).excess,
        persistence=float(persistence(sigma, noise_rows).min()),
        unexplained=float(squared.mean()),
        hidden=float(np.vdot(before, after) / len(before)),
        changed=bool(changed),
    )


def decide(evidence: Evidence, sources: int) -> tuple[Verdict, str]:
    """Noise is independent of everything, so σ must first be shown to be the state."""
    margin = 2 * evidence.dependence_error
    figure = f"dependence {max(evidence.dependence, 0):.2f} ± {margin:.2f} on unseen data"
    if evidence.persistence < RESOLVED:
        return Verdict.UNDECIDED, (
            f"fewer than {sources} smoothly moving states stand out from the noise; "
            "a cleaner or more quickly sampled signal would help"
        )
    if evidence.hidden > MOST_HIDDEN:
        return Verdict.UNDECIDED, (
            f"{sources} coordinates miss {evidence.hidden:.0%} of the motion; "
            "the signal has more degrees of freedom, or has changed"
        )
    if evidence.unexplained > MOST_UNEXPLAINED:
        return Verdict.UNDECIDED, (
            f"{evidence.unexplained:.0%} of the signal is noise to the model; a cleaner signal would help"
        )
    if min(evidence.dependence, evidence.least_dependence) - 2 * margin > DEPENDENT:
        return Verdict.INSEPARABLE, f"the coordinates do not move independently ({figure})"
    if evidence.changed:
        return Verdict.UNDECIDED, "the newest data do not fit the model; the mixture may have changed"
    if max(evidence.dependence, evidence.least_dependence) + margin < INDEPENDENT:
        return Verdict.SEPARABLE, f"{sources} sources move independently ({figure})"
    return (
        Verdict.UNDECIDED,
        f"neither clearly independent nor clearly coupled ({figure}); more data may help",
    )
