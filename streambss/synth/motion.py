"""Hidden states: a new target every 100 to 120 ms, joined smoothly, as in the paper's Section III."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from scipy.interpolate import Akima1DInterpolator

HOLD_S = (0.10, 0.12)  # the range of times between targets

Course = Callable[[np.ndarray], np.ndarray]  # times (rows,) to states (rows, dimensions), about 0 to 1
Targets = Callable[[Generator, int], np.ndarray]  # draws a sequence of targets (count, dimensions)


def course(targets: Targets, rng: Generator, seconds: float, pace: float = 1.0) -> Course:
    """A smooth path through random targets, by modified Akima interpolation. `pace` scales its speed."""
    count = round(pace * seconds / HOLD_S[0]) + 10
    instants = np.cumsum(rng.uniform(*HOLD_S, size=count)) - 4 * HOLD_S[1]
    return Akima1DInterpolator(instants / pace, targets(rng, count), method="makima")


def together(courses: Sequence[Course]) -> Course:
    return lambda time_s: np.hstack([states(time_s) for states in courses])


def unrelated(rng: Generator, count: int) -> np.ndarray:
    """A state whose every target is a fresh draw. Time-reversible, so odd invariants vanish."""
    return rng.random((count, 1))


def sawtooth(rng: Generator, count: int) -> np.ndarray:
    """A state that climbs slowly and falls at once, so that its invariants vary with it."""
    falls, strides = rng.random((2, count))
    states = [0.0]
    for fall, stride in zip(falls[1:], strides[1:], strict=True):
        last = states[-1]
        states.append(last * stride if fall < 0.45 * last else last + 0.3 * stride * (1 - last))
    return np.array(states)[:, None]


def stop_and_go(rng: Generator, count: int) -> np.ndarray:
    """Two states that are uncorrelated but dependent: they slow down and speed up together."""
    states = rng.random((count, 2))
    for k in np.flatnonzero(rng.random(count - 1) < 0.5):
        states[k + 1] = 0.9 * states[k] + 0.1 * states[k + 1]
    return states


def ratchet(rng: Generator, count: int) -> np.ndarray:
    """Two sawtooth states that sometimes pause together. They are one source, whose invariants vary."""
    moves = np.hstack([sawtooth(rng, count), sawtooth(rng, count)])
    return moves[np.cumsum(rng.random(count) < 0.6).clip(max=count - 1)]


def orbit(rng: Generator, count: int) -> np.ndarray:
    """Two states that circle their centre, always the same way: no coordinates separate them."""
    angles = np.cumsum(rng.uniform(0.4, 1.4, count))
    radii = 0.5 * np.sqrt(rng.random((count, 1)))
    return 0.5 + radii * np.column_stack([np.cos(angles), np.sin(angles)])


def chase(rng: Generator, count: int) -> np.ndarray:
    """A sawtooth, and a state that loosely follows it. Their motion has no rotation or mirror symmetry."""
    leader, follower = sawtooth(rng, count)[:, 0], [0.5]
    for ahead, draw in zip(leader[:-1], rng.random(count - 1), strict=True):
        follower.append(0.3 * follower[-1] + 0.3 * ahead + 0.4 * draw**2)
    return np.column_stack([leader, follower])
