"""What the outputs of `waveform` mode must meet to be `separable`."""

from dataclasses import dataclass

import numpy as np

from streambss.core.verdict import ReasonCode
from streambss.methods.common.crosstalk import QUIET, WINDOW_S, SoundEvidence, measure
from streambss.methods.common.verdict import SUDDEN

MOST_CROSSTALK = 0.005
MOST_TIE = 0.15
MOST_LIKENESS = (0.07, 0.16)  # to become `separable`, and to stay so
DISTINCT = 0.12  # the least distinctness at which the separation is unique
MOST_WANDER = 0.01  # the share of an output's power that the map may add below 10 Hz
HYSTERESIS = 3.0  # `separable` is kept up to this multiple of the limits, so that it does not flicker


@dataclass(frozen=True)
class WaveformTest:
    rate_hz: float
    # For each output, the power that the map has added below the audible band. A nonlinear map does that when
    # its input has the wrong baseline, as after a high-pass. The test's windows have their means removed, so
    # they cannot show it.
    wander: np.ndarray

    def __call__(
        self, windows: np.ndarray, levels: np.ndarray, was_separable: bool
    ) -> tuple[SoundEvidence, ReasonCode | None]:
        evidence = measure(windows, levels, self.rate_hz)
        powers = np.maximum(windows.var(axis=2).mean(axis=1), QUIET * levels)
        return evidence, _reason_to_fail(evidence, float((self.wander / powers).max()), was_separable)


def added_wander(inputs: np.ndarray, outputs: np.ndarray, rate_hz: float) -> np.ndarray:
    """Each output's power below about 10 Hz, less as large a share as the input has there."""
    (slow_in, fast_in), (slow, fast) = _slow_and_fast(inputs, rate_hz), _slow_and_fast(outputs, rate_hz)
    return slow - fast * slow_in.sum() / (fast_in.sum() + 1e-30)


def _slow_and_fast(rows: np.ndarray, rate_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """Each column's variance between windows, and within them. The taper keeps bass out of their means."""
    taper = np.hanning(round(WINDOW_S * rate_hz)).astype(np.float32)
    windows = np.ascontiguousarray(rows[len(rows) % len(taper) :].T).reshape(rows.shape[1], -1, len(taper))
    windows = windows.compress(np.ptp(windows, axis=2).sum(axis=0) > 0, axis=1)
    if not windows.size:
        return np.zeros(len(windows)), np.zeros(len(windows))
    return (windows @ taper / taper.sum()).var(axis=1), windows.var(axis=2).mean(axis=1)


def _reason_to_fail(evidence: SoundEvidence, wander: float, was_separable: bool) -> ReasonCode | None:
    allowance = HYSTERESIS if was_separable else 1.0
    is_tied = evidence.likeness > MOST_LIKENESS[was_separable] or (
        evidence.tie > MOST_TIE and not was_separable
    )
    if is_tied or evidence.crosstalk > allowance * MOST_CROSSTALK:
        return ReasonCode.SHARED_SOUND
    if evidence.newest_crosstalk > SUDDEN * MOST_CROSSTALK:
        return ReasonCode.NEWLY_DEPENDENT
    if wander > allowance * MOST_WANDER:
        return ReasonCode.INEXACT_MAP
    if evidence.distinctness < DISTINCT / allowance:
        return ReasonCode.NOT_UNIQUE
    return None
