"""From a fit to what is published: the same sources in the same order, at a steady level."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.numerics.sampling import subsampled
from streambss.methods.common.active_sources import ActiveSources, heard_outputs
from streambss.methods.common.correspondence import SourceDescriptors, correspondences, loadings_of
from streambss.methods.waveform.multiquadrics import MultiquadricBasis, SampleMap
from streambss.methods.waveform.store import MOST_BLOCKS, BlockStore

LEVEL = 0.2  # of full scale: the peak of a fairly loud block
LEEWAY = (0.4, 2.0)  # a source's gain stays as it is while its level is within these multiples of that
OFFSET = 0.002  # of the level: an offset this small is kept too
SAME_SOUND = 0.9  # the correlation with the last model's output above which its gain is worth keeping
HEADROOM = 1.25  # over a source's loudest stored sample


@dataclass(frozen=True)
class WaveformModel:
    active: ActiveSources
    outputs: SampleMap  # one for each channel; an output's number is its source's identity
    is_source: np.ndarray  # (outputs,)
    peaks: np.ndarray  # (outputs,): the most that an output reaches while the input is within `radius`
    radius: float  # in whitened input

    @classmethod
    def passing(cls, channels: int, count: int) -> "WaveformModel":
        outputs = SampleMap(
            MultiquadricBasis.linear(np.zeros(channels), np.eye(channels)),
            np.eye(channels),
            np.zeros(channels),
        )
        return cls(
            ActiveSources(tuple(range(count))), outputs, np.zeros(channels, bool), np.ones(channels), 1.0
        )

    def to_arrays(self) -> Arrays:
        return {
            "active": self.active.to_arrays(),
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
            outputs=SampleMap.from_arrays(saved.part("outputs"), channels),
            is_source=saved.array("is_source", channels, dtype=bool),
            peaks=saved.array("peaks", channels),
            radius=saved.number("radius"),
        )

    def covers(self, blocks: np.ndarray) -> bool:
        return _radius(self.outputs, blocks) <= self.radius

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """Off the stored samples the map is a guess, so σ may grow only as the input does."""
        sigma = self.outputs(samples, self.peaks, self.radius)
        if len(self.active.identities) == sigma.shape[1]:
            return sigma
        if len(self.active.identities) == 1:  # with the rest, so that a newcomer's first words are not lost
            return sigma.sum(axis=1, keepdims=True).clip(-1, 1)
        return sigma.take(self.active.identities, axis=1)


def model_of(
    fitted: SampleMap, store: BlockStore, old: WaveformModel, requested: int | None
) -> WaveformModel:
    samples = store.blocks.reshape(-1, store.blocks.shape[2])
    sigma = fitted(samples).T.copy().reshape(samples.shape[1], *store.blocks.shape[:2])
    at_rest = np.median(sigma.mean(axis=2), axis=1)
    sigma -= at_rest[:, None, None]
    loudness = _loudness(fitted, subsampled(samples, 500))
    heard, residue = heard_outputs(sigma.var(axis=2).T * loudness**2)

    block_peaks = np.abs(sigma).max(axis=2)
    input_level = np.quantile(np.abs(store.blocks - fitted.basis.offset).max(axis=(1, 2)), 0.75)
    # A faint input stays faint: it may be only the background, with speech to come.
    wanted = min(LEVEL, input_level) / (np.quantile(block_peaks, 0.75, axis=1) + 1e-30)
    gains = np.where(
        np.isin(np.arange(len(sigma)), heard), wanted, wanted[heard[0]] * loudness / loudness[heard[0]]
    )

    some, now = subsampled(samples, 8000), subsampled(sigma.reshape(len(sigma), -1).T, 8000)
    before = old.outputs(some)
    old_means, means = before.mean(axis=0), now.mean(axis=0)
    before, now = before - old_means, now - means
    order = _places(now, before, fitted.basis.white(some), heard, np.flatnonzero(old.is_source), requested)
    matrix, shifts = np.zeros((len(sigma), len(sigma))), np.zeros(len(sigma))
    for place, output in enumerate(order):
        product, gain = now[:, output] @ before[:, place], gains[output]
        norms = np.linalg.norm(now[:, output]), np.linalg.norm(before[:, place])
        if output in heard and old.is_source[place] and abs(product) > SAME_SOUND * norms[0] * norms[1]:
            gain = np.clip(abs(product) / norms[0] ** 2, *np.multiply(LEEWAY, gain))
            shifts[place] = old_means[place] - np.copysign(gain, product) * means[output]
        matrix[place, output] = np.copysign(gain, product)

    is_source = np.isin(order, heard)
    identities = tuple(np.flatnonzero(is_source).tolist())
    if requested or len(store.blocks) < MOST_BLOCKS[len(sigma)]:  # too soon to say that there are fewer
        identities = tuple(range(requested or len(sigma)))
    peaks = HEADROOM * np.abs(matrix) @ block_peaks.max(axis=1)
    slack = OFFSET * min(LEVEL, input_level)
    is_linear = fitted.basis.size == len(sigma)
    return WaveformModel(
        ActiveSources(identities, len(heard), residue),
        SampleMap(fitted.basis, matrix @ fitted.weights, shifts.clip(-slack, slack) - matrix @ at_rest),
        is_source,
        np.ones(len(sigma)) if is_linear else np.where(is_source, peaks, peaks.max()),
        _radius(fitted, samples),
    )


def _radius(outputs: SampleMap, samples: np.ndarray) -> float:
    white = outputs.basis.white(samples)
    return float(np.sqrt(np.einsum("...a,...a->...", white, white).max()))


def _loudness(fitted: SampleMap, samples: np.ndarray) -> np.ndarray:
    """How far the input usually moves for a unit of each output."""
    return np.median(np.linalg.norm(np.linalg.pinv(fitted.jacobians(samples)), axis=2), axis=0) + 1e-30


def _places(
    now: np.ndarray,
    before: np.ndarray,
    white: np.ndarray,
    heard: np.ndarray,
    known: np.ndarray,
    requested: int | None,
) -> list[int]:
    """The output for each identity. `known` sources keep theirs, and new ones take the first free."""

    def descriptors(sigma: np.ndarray) -> SourceDescriptors:
        return SourceDescriptors(sigma, (1,) * sigma.shape[1], loadings_of(sigma, white))

    known = known[known < (requested or len(now.T))]
    found = (
        correspondences(descriptors(now[:, heard]), descriptors(before[:, known]), np.ones(1))
        if len(known)
        else {}
    )
    kept = {known[was]: heard[correspondence.source] for was, correspondence in found.items()}
    rest = (output for output in dict.fromkeys([*heard, *range(len(now.T))]) if output not in kept.values())
    return [kept[place] if place in kept else next(rest) for place in range(len(now.T))]
