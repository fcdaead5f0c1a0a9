"""Sources of the kinds that textbooks and laboratories have, as (rows, sources), and ways to mix them."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d


def waves(rng: Generator, rows: int) -> np.ndarray:
    """A sine, a square wave and a ramp of unrelated periods, each with noise of its own."""
    turns = np.arange(rows)[:, None] / rng.uniform([170, 260, 70], [210, 330, 110]) + rng.random(3)
    shapes = np.c_[np.cos(2 * np.pi * turns[:, 0]), np.sign(turns[:, 1] % 1 - 0.5), 2 * (turns[:, 2] % 1)]
    return shapes + 0.15 * rng.standard_normal(shapes.shape)


def memoryless(rng: Generator, rows: int) -> np.ndarray:
    """Three white sources, which only their densities tell apart."""
    return np.c_[rng.beta(0.8, 0.8, rows), rng.standard_t(4, rows), rng.gamma(1.5, size=rows)]


def resonant(rng: Generator, rows: int, turns: tuple[float, ...] = (0.15, 0.4, 0.8)) -> np.ndarray:
    """Gaussian sources, which only their spectra tell apart. `turns` are frequencies in radians a row."""
    from scipy.signal import lfilter  # it is slow to import, and most commands do not need it

    poles = (np.poly(0.95 * np.exp([1j * turn, -1j * turn])) for turn in turns)
    return np.column_stack([lfilter([1], own, rng.standard_normal(rows)) for own in poles])


def swelling(rng: Generator, rows: int, count: int = 12) -> np.ndarray:
    """Noises of one spectrum, so only their changing levels tell them apart."""
    knots = np.arange(0, rows + 200, 200)
    levels = [np.interp(np.arange(rows), knots, rng.normal(0, 0.8, len(knots))) for _ in range(count)]
    return np.exp(levels).T * resonant(rng, rows, (0.3,) * count)


def heart_and_breath(rng: Generator, rows: int) -> np.ndarray:
    """A pulse with a sharp rise, and a breath six times slower. Both vary in rate and in depth."""
    wander = gaussian_filter1d(rng.standard_normal((4, rows)), 40)
    wander /= wander.std(axis=1, keepdims=True)
    beat, breath = 2 * np.pi * np.cumsum(np.exp(0.15 * wander[:2]) / [[45], [270]], axis=1)
    shapes = np.array([np.sin(beat + 0.8 * np.sin(beat)) + 0.3 * np.sin(2 * beat), np.sin(breath)])
    return (shapes * np.exp(0.15 * wander[2:])).T


def mixed(rng: Generator, sources: np.ndarray, spare: int = 0, noise: float = 0.0) -> np.ndarray:
    """Mix by a matrix of condition number 4 into `spare` more channels than sources, in random units."""
    size = sources.shape[1]
    left, _, right = np.linalg.svd(rng.standard_normal((size, size + spare)), full_matrices=False)
    channels = sources @ (left * np.linspace(1, 0.25, size)) @ right
    channels += noise * channels.std() * rng.standard_normal(channels.shape)
    return (channels + rng.uniform(-5, 5, size + spare)) * 10 ** rng.uniform(-2, 2, size + spare)


def compressed(rng: Generator, sources: np.ndarray) -> np.ndarray:
    """Two sources that bleed into each other, through a saturating and an exponential sensor."""
    first, second = (sources @ (np.eye(2) + rng.uniform(0.4, 0.7, (2, 2)) * (1 - np.eye(2)))).T
    return np.c_[np.arctan(1.5 * first), np.exp(0.8 * second)]


def layered(rng: Generator, sources: np.ndarray) -> np.ndarray:
    """Two stages of mixing, each followed by a curve that is five times steeper at one end."""
    for _ in range(2):
        turned = sources @ np.linalg.qr(rng.standard_normal((sources.shape[1],) * 2))[0]
        sources = 0.2 * turned + 0.2 * np.logaddexp(0, 4 * turned)
    return mixed(rng, sources)


def with_log_columns(rng: Generator, samples: np.ndarray) -> np.ndarray:
    """`samples` with two nuisance channels: a drifting battery voltage and a cycling trial number."""
    rows = np.arange(len(samples))
    return np.c_[samples, 4 - 1e-3 * np.cumsum(rng.normal(0.01, 1, len(rows))), rows // 900 % 3]
