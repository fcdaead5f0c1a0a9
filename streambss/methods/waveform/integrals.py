"""The input's running integrals, which undo a high-pass filter, kept from drifting by Kalman filters.

An integral of the input y drifts: its starting value is unknown, y has an offset, and noise adds up. But
while the sources pause, the signal before the high-pass is at rest. So the drift is modelled as a polynomial
in time whose coefficients make random walks, and each sample measures it, with an error that is small in a
pause and large in loud sound.

A Kalman filter is linear, and its gains depend here only on the loudness. Removing the drift from y, ∫y and
∬y one by one therefore removes it from any weighted sum of them, and the weights can be learnt afterwards.

There is a filter for each order of high-pass. Order 1 drifts along a line. Order 2 drifts along a parabola,
and much faster, so it has to be followed more closely and less exactly.
"""

from typing import NamedTuple

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.kernels import kernel

# The output has six terms, each with a column for every channel, and a last column for the drift's variance.
INTEGRATIONS = (0, 0, 1, 0, 1, 2)  # how many times y is integrated in each term
TERMS = (slice(0, 1), slice(1, 3), slice(3, 6))  # the terms for each order of high-pass; order 0 is y itself

# Variances of the drift's value, slope and curvature, for orders 1 and 2. The unit is the variance left
# after measuring through one second of typical loudness, and time is in seconds.
AT_START = np.array([[1e2, 1e6, 0], [1e2, 1e6, 1e8]])
GROWTH = np.array([[1e-3, 2e-5, 0], [0, 0, 3e-3]])  # added to those variances each second
# Variances added for each second of a gap, in which the integrals miss part of the input.
GROWTH_IN_GAP = np.array([[50.0, 0, 0], [50.0, 5e4, 0]])

LOUDNESS_ABOVE_HZ = 100.0  # loudness leaves out the offset, and the high-pass's slow return to rest
RELEASE_S = 0.02  # loudness follows the peaks of the power, and decays with this time constant
TYPICAL_S = 10.0  # typical loudness is its mean over this long
PAUSE = 0.02  # below this share of typical loudness, a quieter sample is trusted little more
# A sample above this multiple of typical loudness is a glitch, which would offset the integrals for ever.
OUTLIER = 1e4
FEWEST_HEARD_S = 0.1  # glitches are detected only after this much sound
STUCK_S = 0.002  # an input that is constant for longer is muted, not at rest
SETTLING_S = 15.0


class TrackerState(NamedTuple):
    covariances: np.ndarray  # (2, 3, 3): of each filter's drift
    residuals: np.ndarray  # (5, channels, 3): each term less its drift, and two derivatives of that
    previous: np.ndarray  # (2, channels): the last sample, and the input below `LOUDNESS_ABOVE_HZ`
    levels: np.ndarray  # loudness, typical loudness, seconds heard, and seconds for which y has been constant


class DriftTracker:
    """The front end of `waveform` mode."""

    def __init__(self, rate_hz: float, channels: int) -> None:
        self.columns, self.settling_samples = columns_for(channels), round(SETTLING_S * rate_hz)
        self._interval_s = 1 / rate_hz
        self.state = TrackerState(
            AT_START[..., None] * np.eye(3), np.zeros((5, channels, 3)), np.zeros((2, channels)), np.zeros(4)
        )

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        # The copy has one type and layout for any input, so the kernel is compiled once.
        return _tracked(np.array(samples, float, order="C"), self._interval_s, *self.state)

    def prime(self, opening: np.ndarray) -> None:
        """Settle the filters by running backwards through `opening`, the first samples of a recording.

        Time is then reversed, which flips the sign of each odd derivative and each odd integral.
        """
        self(opening[::-1])
        signs = (-1.0) ** np.arange(3)
        self.state.covariances[:] *= np.outer(signs, signs)
        self.state.residuals[:] *= np.outer(signs[list(INTEGRATIONS[1:])], signs)[:, None]

    def to_arrays(self) -> Arrays:
        return {"present": True, **self.state._asdict()} if self.state.levels.any() else {"present": False}

    def restore(self, saved: ArrayReader) -> None:
        if saved.flag("present"):
            for key, array in self.state._asdict().items():
                array[:] = saved.array(key, *array.shape)
                saved.require(bool(np.isfinite(array).all()), key, "is not finite")


def columns_for(channels: int) -> int:
    return len(INTEGRATIONS) * channels + 1


def terms_of(rows: np.ndarray) -> np.ndarray:
    """(terms, ..., channels), a view of the tracker's output."""
    channels = rows.shape[-1] // len(INTEGRATIONS)
    terms = rows[..., :-1].reshape(*rows.shape[:-1], len(INTEGRATIONS), channels)
    return terms.transpose(-2, *range(rows.ndim - 1), -1)  # `np.moveaxis` takes several microseconds


@kernel(error_model="numpy")
def _tracked(
    samples: np.ndarray,
    dt: float,
    covariances: np.ndarray,
    residuals: np.ndarray,
    previous: np.ndarray,
    levels: np.ndarray,
) -> np.ndarray:
    """Updates the state in place.

    Where the input is muted or a glitch, every term but y itself is zero. A glitch's variance is infinite.
    """
    count, n = samples.shape
    rows, gains = np.zeros((count, 6 * n + 1), np.float32), np.empty((2, 3))
    loudness, typical, heard_s, stuck_s = levels
    for t in range(count):
        is_measured = not np.isnan(samples[t, 0])
        if is_measured:
            power, change = 0.0, 0.0
            for c in range(n):
                rows[t, c] = samples[t, c]
                if heard_s == 0:
                    previous[:, c] = samples[t, c]
                power += (samples[t, c] - previous[1, c]) ** 2
                change += abs(samples[t, c] - previous[0, c])
            stuck_s = 0.0 if change > 0 else stuck_s + dt
            is_measured = stuck_s < STUCK_S
            if is_measured:
                heard_s += dt
                if heard_s > FEWEST_HEARD_S and power > OUTLIER * typical > 0:
                    power, is_measured, rows[t, -1] = OUTLIER * typical, False, np.inf
                loudness = max(power, loudness * (1 - dt / RELEASE_S))
                typical += (loudness - typical) * dt / min(heard_s, TYPICAL_S)
        else:
            rows[t] = np.nan

        if not is_measured:
            for order in range(2):
                for i in range(3):
                    covariances[order, i, i] += dt * GROWTH_IN_GAP[order, i]
            rows[t, -1] += covariances[0, 0, 0]
            continue

        # Distortion shifts a sound's mean in proportion to its power, so the variance goes with the square.
        noise = (PAUSE + loudness / (typical + 1e-300)) ** 2 / dt
        for order in range(2):
            _advance_covariance(covariances, order, dt, noise, gains)
        for c in range(n):
            half_step = (samples[t, c] - previous[0, c]) / 2  # added before and after: the trapezoidal rule
            previous[0, c] = samples[t, c]
            previous[1, c] += (samples[t, c] - previous[1, c]) * 2 * np.pi * LOUDNESS_ABOVE_HZ * dt
            for term in range(5):
                order, integrations = int(term > 1), term - 2 * (term > 1)
                residuals[term, c, integrations] += half_step
                residuals[term, c, 0] += dt * (residuals[term, c, 1] + dt / 2 * residuals[term, c, 2])
                residuals[term, c, 1] += dt * residuals[term, c, 2]
                residuals[term, c, integrations] += half_step
                innovation = residuals[term, c, 0]
                for i in range(3):
                    residuals[term, c, i] -= gains[order, i] * innovation
                rows[t, (term + 1) * n + c] = residuals[term, c, 0]
        rows[t, -1] = covariances[0, 0, 0]
    levels[0], levels[1], levels[2], levels[3] = loudness, typical, heard_s, stuck_s
    return rows


@kernel(error_model="numpy", inline="always")
def _advance_covariance(p: np.ndarray, order: int, dt: float, noise: float, gains: np.ndarray) -> None:
    """P ← F P Fᵀ + Q, the gains k = P e₀ / (P₀₀ + noise), and then P ← P − k kᵀ (P₀₀ + noise)."""
    for i in range(3):
        p[order, 0, i] += dt * (p[order, 1, i] + dt / 2 * p[order, 2, i])
        p[order, 1, i] += dt * p[order, 2, i]
    for i in range(3):
        p[order, i, 0] += dt * (p[order, i, 1] + dt / 2 * p[order, i, 2])
        p[order, i, 1] += dt * p[order, i, 2]
    for i in range(3):
        p[order, i, i] += dt * GROWTH[order, i]
    total = p[order, 0, 0] + noise
    for i in range(3):
        gains[order, i] = p[order, i, 0] / total
    for i in range(3):
        for j in range(i + 1):
            p[order, i, j] = p[order, j, i] = p[order, i, j] - gains[order, i] * gains[order, j] * total
