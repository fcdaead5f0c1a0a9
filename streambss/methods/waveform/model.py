"""Turn a fitted map into the published model: the same sources in the same order, at a steady level."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.numerics.sampling import subsampled
from streambss.methods.common.active_sources import ActiveSources, heard_outputs
from streambss.methods.common.correspondence import SourceDescriptors, correspondences, loadings_of
from streambss.methods.common.likelihood.multiquadrics import MultiquadricBasis, SampleMap
from streambss.methods.waveform.blocks import Blocks
from streambss.methods.waveform.high_pass import HighPass
from streambss.methods.waveform.integrals import TERMS, terms_of
from streambss.methods.waveform.store import MOST_BLOCKS

LEVEL = 0.2  # the target peak of a fairly loud block, as a share of full scale
GAIN_RANGE = (0.4, 2.0)  # a source keeps its gain while its level is within these multiples of the target
MOST_OFFSET = 0.002  # a source also keeps its DC offset, up to this share of the target level
# Gain and offset are kept only if the output correlates above this with the previous model's.
SAME_SOUND = 0.9
HEADROOM = 1.25  # the limiter acts at this multiple of a source's loudest stored sample


@dataclass(frozen=True)
class WaveformModel:
    active: ActiveSources
    high_pass: HighPass  # undone before the map
    outputs: SampleMap  # as many outputs as channels; an output's index is its source's identity
    is_source: np.ndarray  # (outputs,)
    peaks: np.ndarray  # (outputs,): the limiter's bound on each output while the input is within `radius`
    radius: float  # the largest norm of a whitened sample in the fit

    @classmethod
    def passing(cls, channels: int, count: int) -> "WaveformModel":
        """A model that passes the first `count` channels through."""
        outputs = SampleMap(
            MultiquadricBasis.linear(np.zeros(channels), np.eye(channels)),
            np.eye(channels),
            np.zeros(channels),
        )
        active, is_source = ActiveSources(tuple(range(count))), np.zeros(channels, bool)
        return cls(active, HighPass.none(channels), outputs, is_source, np.ones(channels), 1.0)

    def to_arrays(self) -> Arrays:
        return {
            "active": self.active.to_arrays(),
            "high_pass": self.high_pass.to_arrays(),
            "outputs": self.outputs.to_arrays(),
            "is_source": self.is_source,
            "peaks": self.peaks,
            "radius": self.radius,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, channels: int) -> Self:
        active = ActiveSources.from_arrays(saved.part("active"))
        saved.require(max(active.identities) < channels, "active.identities")
        return cls(
            active=active,
            high_pass=HighPass.from_arrays(saved.part("high_pass"), channels),
            outputs=SampleMap.from_arrays(saved.part("outputs"), channels),
            is_source=saved.array("is_source", channels, dtype=bool),
            peaks=saved.array("peaks", channels),
            radius=saved.number("radius"),
        )

    @property
    def is_linear(self) -> bool:
        """Whether σ is a constant matrix times the input."""
        return self.outputs.basis.size == len(self.peaks) and not self.high_pass.order

    def covers(self, blocks: Blocks) -> bool:
        """Whether no sample is louder than those that the map was fitted to."""
        return _radius(self.outputs, blocks.before(self.high_pass)) <= self.radius

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """σ for a `DriftTracker`'s rows."""
        return self.unmixed(self.high_pass.undone(terms_of(samples)[TERMS[self.high_pass.order]]))

    def unmixed(self, samples: np.ndarray) -> np.ndarray:
        """σ for samples from before the high-pass.

        Beyond the stored samples the map extrapolates, so σ may grow only as fast as the input.
        """
        sigma = self.outputs(samples, self.peaks, self.radius)
        if len(self.active.identities) == sigma.shape[1]:
            return sigma
        # A single source is summed with the other outputs, so that a newcomer's first words are not lost.
        if len(self.active.identities) == 1:
            return sigma.sum(axis=1, keepdims=True).clip(-1, 1)
        return sigma.take(self.active.identities, axis=1)


def model_of(
    high_pass: HighPass, fitted: SampleMap, stored: Blocks, old: WaveformModel, requested: int | None
) -> WaveformModel:
    """Resolve the order, sign, gain and offset that a fit leaves open, so that σ continues from `old`."""
    blocks = stored.before(high_pass)
    samples = blocks.reshape(-1, blocks.shape[2])
    sigma = fitted(samples).T.copy().reshape(samples.shape[1], *blocks.shape[:2])
    baselines = np.median(sigma.mean(axis=2), axis=1)
    sigma -= baselines[:, None, None]
    loudness = _loudness(fitted, subsampled(samples, 500))
    heard, residue = heard_outputs(sigma.var(axis=2).T * loudness**2)

    block_peaks = np.abs(sigma).max(axis=2)
    input_level = np.quantile(np.abs(blocks - fitted.basis.offset).max(axis=(1, 2)), 0.75)
    # A faint input is not amplified: it may be only background noise, with speech still to come.
    wanted = min(LEVEL, input_level) / (np.quantile(block_peaks, 0.75, axis=1) + 1e-30)
    gains = np.where(
        np.isin(np.arange(len(sigma)), heard), wanted, wanted[heard[0]] * loudness / loudness[heard[0]]
    )

    some, now = subsampled(samples, 8000), subsampled(sigma.reshape(len(sigma), -1).T, 8000)
    before = old.outputs(subsampled(stored.before(old.high_pass).reshape(samples.shape), 8000))
    old_means, means = before.mean(axis=0), now.mean(axis=0)
    before, now = before - old_means, now - means
    order = _output_order(
        now, before, fitted.basis.white(some), heard, np.flatnonzero(old.is_source), requested
    )
    matrix, shifts = np.zeros((len(sigma), len(sigma))), np.zeros(len(sigma))
    for identity, output in enumerate(order):
        product, gain = now[:, output] @ before[:, identity], gains[output]
        norms = np.linalg.norm(now[:, output]), np.linalg.norm(before[:, identity])
        if output in heard and old.is_source[identity] and abs(product) > SAME_SOUND * norms[0] * norms[1]:
            gain = np.clip(abs(product) / norms[0] ** 2, *np.multiply(GAIN_RANGE, gain))
            shifts[identity] = old_means[identity] - np.copysign(gain, product) * means[output]
        matrix[identity, output] = np.copysign(gain, product)

    is_source = np.isin(order, heard)
    identities = tuple(np.flatnonzero(is_source).tolist())
    # Until the store is full, it is too soon to say that there are fewer sources than channels.
    if requested or len(blocks) < MOST_BLOCKS[len(sigma)]:
        identities = tuple(range(requested or len(sigma)))
    peaks = HEADROOM * np.abs(matrix) @ block_peaks.max(axis=1)
    most_offset = MOST_OFFSET * min(LEVEL, input_level)
    is_linear = fitted.basis.size == len(sigma)
    return WaveformModel(
        ActiveSources(identities, len(heard), residue),
        high_pass,
        SampleMap(
            fitted.basis, matrix @ fitted.weights, shifts.clip(-most_offset, most_offset) - matrix @ baselines
        ),
        is_source,
        np.ones(len(sigma)) if is_linear else np.where(is_source, peaks, peaks.max()),
        _radius(fitted, samples),
    )


def _radius(outputs: SampleMap, samples: np.ndarray) -> float:
    white = outputs.basis.white(samples)
    return float(np.sqrt(np.einsum("...a,...a->...", white, white).max()))


def _loudness(fitted: SampleMap, samples: np.ndarray) -> np.ndarray:
    """The median size of the change in the input that a unit change in each output stands for."""
    return np.median(np.linalg.norm(np.linalg.pinv(fitted.jacobians(samples)), axis=2), axis=0) + 1e-30


def _output_order(
    now: np.ndarray,
    before: np.ndarray,
    white: np.ndarray,
    heard: np.ndarray,
    known: np.ndarray,
    requested: int | None,
) -> list[int]:
    """The fit's output for each identity. `known` sources keep theirs; new ones take the first free one."""

    def descriptors(sigma: np.ndarray) -> SourceDescriptors:
        return SourceDescriptors(sigma, (1,) * sigma.shape[1], loadings_of(sigma, white))

    known = known[known < (requested or len(now.T))]
    found = (
        correspondences(descriptors(now[:, heard]), descriptors(before[:, known]), np.ones(1))
        if len(known)
        else {}
    )
    kept = {known[was]: heard[correspondence.source] for was, correspondence in found.items()}
    unassigned = (
        output for output in dict.fromkeys([*heard, *range(len(now.T))]) if output not in kept.values()
    )
    return [kept[identity] if identity in kept else next(unassigned) for identity in range(len(now.T))]
