"""Blocks of samples, each with the few numbers from which its running integrals follow."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.integrate import cumulative_trapezoid

from streambss.methods.waveform.high_pass import HighPass
from streambss.methods.waveform.integrals import INTEGRATIONS, TERMS, terms_of

LENGTH = 512  # samples in a block: 32 ms at `BLOCK_RATE_HZ`
BLOCK_RATE_HZ = 16_000  # faster input is subsampled to about this rate
PARABOLA = np.vander(np.linspace(-1, 1, LENGTH), 3)  # (LENGTH, 3): a basis for the drift within a block


@dataclass(frozen=True)
class Blocks:
    samples: np.ndarray  # (blocks, LENGTH, channels) float32
    # (blocks, terms, 3, channels): the parabola that turns a block's own integrals into the stream's
    drifts: np.ndarray
    drift_variances: np.ndarray  # (blocks,): high at the start of a stream and after a gap
    rate_hz: float  # of the stream, before subsampling

    @classmethod
    def of(cls, rows: np.ndarray, rate_hz: float) -> Self:
        """Cut a `DriftTracker`'s rows into blocks, and drop any with a gap, a glitch or only silence.

        The mixing acts on single samples, so subsampling needs no anti-aliasing filter.
        """
        rows = rows[:: _stride(rate_hz)]
        rows = rows[len(rows) % LENGTH :].reshape(-1, LENGTH, rows.shape[1])
        terms = terms_of(rows)
        kept = np.ptp(np.ascontiguousarray(terms[0].mT), axis=2).sum(axis=1) > 0
        kept &= np.isfinite(rows[..., -1]).all(axis=1)
        samples, fit = np.ascontiguousarray(terms[0][kept]), np.linalg.pinv(PARABOLA)
        own = fit @ _integrals(samples, max(INTEGRATIONS), rate_hz)
        drifts = terms_of(fit @ rows[kept]) - own[list(INTEGRATIONS)]
        variances = rows[kept, :, -1].max(axis=1).astype(float)
        return cls(samples, np.ascontiguousarray(drifts.swapaxes(0, 1)), variances, rate_hz)

    def __len__(self) -> int:
        return len(self.samples)

    def where(self, chosen: np.ndarray) -> Self:
        return replace(
            self,
            samples=self.samples[chosen],
            drifts=self.drifts[chosen],
            drift_variances=self.drift_variances[chosen],
        )

    def followed_by(self, other: Self) -> Self:
        return replace(
            self,
            samples=np.concatenate([self.samples, other.samples]),
            drifts=np.concatenate([self.drifts, other.drifts]),
            drift_variances=np.concatenate([self.drift_variances, other.drift_variances]),
        )

    def terms(self, order: int) -> np.ndarray:
        """(order + 1, blocks, LENGTH, channels): y and its integrals, without their drift."""
        drifts = PARABOLA @ self.drifts[:, TERMS[order]].swapaxes(0, 1)
        return _integrals(self.samples, order, self.rate_hz) + drifts

    def before(self, high_pass: HighPass) -> np.ndarray:
        """The samples as they were before `high_pass` acted on them."""
        return high_pass.undone(self.terms(high_pass.order)) if high_pass.order else self.samples


def _stride(rate_hz: float) -> int:
    return max(1, round(rate_hz / BLOCK_RATE_HZ))


def _integrals(samples: np.ndarray, most: int, rate_hz: float) -> np.ndarray:
    """The samples, and up to `most` repeated integrals from the start of each block."""
    found = [samples.astype(float)]
    for _ in range(most):
        found.append(cumulative_trapezoid(found[-1], dx=_stride(rate_hz) / rate_hz, axis=1, initial=0))
    return np.array(found)
