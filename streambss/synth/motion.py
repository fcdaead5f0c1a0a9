"""Hidden states: a new target every 100 to 120 ms, joined smoothly, as in the paper's Section III."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.interpolate import Akima1DInterpolator

HOLD_S = (0.10, 0.12)

Course = Callable[[np.ndarray], np.ndarray]  # instants (rows,) to states (rows, dimensions), about 0 to 1
Targets = Callable[[Generator, int], np.ndarray]  # (count, dimensions)


def course(targets: Targets, rng: Generator, seconds: float) -> Course:
    instants = np.cumsum(rng.uniform(*HOLD_S, size=round(seconds / HOLD_S[0]) + 10)) - 4 * HOLD_S[1]
    return Akima1DInterpolator(instants, targets(rng, len(instants)), method="makima")


def unrelated(rng: Generator, count: int) -> np.ndarray:
    """Two states whose every target is a fresh draw. Time-reversible, so odd invariants vanish."""
    return rng.random((count, 2))


def sawtooth(rng: Generator, count: int) -> np.ndarray:
    """Two states that climb slowly and fall at once, so that their invariants vary with the state."""
    falls, strides = rng.random((2, count, 2))
    states = np.zeros((count, 2))
    for k, last in enumerate(states[:-1], start=1):
        climbed = last + 0.3 * strides[k] * (1 - last)
        states[k] = np.where(falls[k] < 0.45 * last, last * strides[k], climbed)
    return states


def orbit(rng: Generator, count: int) -> np.ndarray:
    """Two states that circle their centre, always the same way: no coordinates separate them."""
    angles = np.cumsum(rng.uniform(0.4, 1.4, count))
    radii = 0.5 * np.sqrt(rng.random((count, 1)))
    return 0.5 + radii * np.column_stack([np.cos(angles), np.sin(angles)])
