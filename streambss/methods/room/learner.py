"""Keep a room's moments up to date, refit the filters to them, and notice when a talker moves."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np
from scipy.optimize import linear_sum_assignment

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.errors import StreambssError
from streambss.core.settings import Settings
from streambss.core.verdict import Verdict
from streambss.methods.common.active_sources import ActiveSources
from streambss.methods.common.clipping import clipped_samples
from streambss.methods.common.verdict import SoundAssessment, SoundCriteria
from streambss.methods.room.algebra import adjoint, product
from streambss.methods.room.covariances import unpacked
from streambss.methods.room.fit import IvaFit
from streambss.methods.room.iva import with_echoes
from streambss.methods.room.model import RoomModel
from streambss.methods.room.moments import RoomMoments
from streambss.methods.room.stft import Stft

MOST_MICROPHONES = 8
FEW_MICROPHONES = 4  # with no more, even the first fits can afford to be thorough
MEMORY_S = 60.0  # by default
REWEIGHED_S = 6.0  # windows wait this long, and are weighed by ever better fits, before they join the moments
SINCE_MOVE_S = 3.0
SLACK_S = 20.0  # of a talker's speech that the moments take in, however little the others have said
FEWEST_WINDOWS = 6
FIRST_PARTS = 2
LEAST_REST = 0.01  # of the newest power: in less there is no talker to look for
BACKGROUND = 30  # before a first verdict, sound this much louder makes what went before mere background
PAUSE = 0.02  # of the usual power
LOUDEST = 4  # times the usual power
COUNTED_WINDOWS = 24  # needed to count other than two talkers, or to align bands that are known
CLIPPED = 0.003  # of a channel's samples, stuck at its extreme
CLIPPING_TOLERANCE = 1e-3  # dither or a filter after the clipping leaves its level slightly uneven
MOST_CROSSTALK = 0.015


@dataclass(frozen=True)
class RoomMemory:
    moments: RoomMoments
    waiting: int = 0  # the newest samples, which have not joined the moments
    refused_rest: float = 0.0  # see `IvaFit.rest`: the last in which no further talker was found
    usual_crosstalk: float = 1.0
    suspects_move: bool = False  # by the last test

    def to_arrays(self) -> Arrays:
        return {
            "moments": self.moments.to_arrays(),
            "waiting": self.waiting,
            "refused_rest": self.refused_rest,
            "usual_crosstalk": self.usual_crosstalk,
            "suspects_move": self.suspects_move,
        }


class RoomLearner:
    recent_s = 11.5
    waits_s = (3.5, 1.5)

    def __init__(self, settings: Settings, channels: int) -> None:
        if channels > MOST_MICROPHONES:
            raise StreambssError(
                f"room mode takes up to {MOST_MICROPHONES} microphones, not {channels}; "
                "choose some with --columns or, for states, use spectral mode"
            )
        self._stft, self._channels = Stft(settings.rate_hz), channels
        self.context = self._stft.context
        self.criteria = SoundCriteria(settings.rate_hz, MOST_CROSSTALK)
        self._requested = len(settings.sources) if settings.sources else None
        self._windows_a_second = settings.rate_hz / self._stft.hop
        self._memory_windows = (settings.memory_s or MEMORY_S) * self._windows_a_second

    def start(self) -> tuple[RoomMemory, RoomModel]:
        identities = tuple(range(self._requested or 2))
        passing = self._passing(identities)
        model = RoomModel(ActiveSources(identities), self._stft.filters(passing), self.context.hop)
        return RoomMemory(RoomMoments.empty(self._passing(range(self._channels)).mean(axis=0)[None])), model

    def learn(
        self,
        memory: RoomMemory,
        model: RoomModel,
        recent: np.ndarray,
        fresh: int,
        assessment: SoundAssessment,
    ) -> tuple[RoomMemory, RoomModel]:
        if assessment.levels is not None and _is_clipping(recent[-fresh:]):  # which looks like a move
            return replace(memory, waiting=0, suspects_move=False), model
        memory, has_moved = _track_crosstalk(memory, assessment)
        span = min(memory.waiting + fresh, self._samples(SINCE_MOVE_S) if has_moved else len(recent))
        spectra, starts = self._stft.spectra(recent[len(recent) - span :])
        relative_powers = _relative_powers(spectra, memory.moments)
        if np.any(is_pause := relative_powers < min(PAUSE, 3 * relative_powers.min(initial=1))):
            spectra, starts, relative_powers = (
                spectra[~is_pause],
                starts[~is_pause],
                relative_powers[~is_pause],
            )
        if len(spectra) < FEWEST_WINDOWS:
            return replace(memory, waiting=span), model
        if has_moved or (assessment.levels is None and np.mean(relative_powers) > BACKGROUND):
            memory = replace(memory, moments=RoomMoments.empty(memory.moments.unmixing), refused_rest=0.0)
        else:  # a bang must not outweigh the talkers
            spectra *= np.sqrt(LOUDEST / np.maximum(relative_powers, LOUDEST)).astype(np.float32)[
                :, None, None
            ]
        settled = max(span - self._samples(REWEIGHED_S), 0) // self._stft.hop * self._stft.hop
        doubted = assessment.verdict != Verdict.SEPARABLE
        fit, refused_rest = self._fitted(memory, spectra, doubted)
        moments, model = self._concluded(
            fit, int(np.searchsorted(starts, settled)), model, self._memory_windows
        )
        return replace(memory, moments=moments, waiting=span - settled, refused_rest=refused_rest), model

    def learn_whole(
        self, memory: RoomMemory, model: RoomModel, parts: Callable[[], Iterator[np.ndarray]]
    ) -> tuple[RoomMemory, RoomModel]:
        if not memory.moments.windows:  # a first unmixing, so that no window is weighed by a poor one
            first, model = self._learn_parts(memory, model, islice(parts(), FIRST_PARTS))
            memory = RoomMemory(RoomMoments.empty(first.moments.unmixing))
        return self._learn_parts(memory, model, parts())

    def read_memory(self, saved: ArrayReader) -> RoomMemory:
        return RoomMemory(
            moments=RoomMoments.from_arrays(saved.part("moments"), self._channels, self._stft.bins),
            waiting=saved.integer("waiting", least=0),
            refused_rest=saved.number("refused_rest"),
            usual_crosstalk=saved.number("usual_crosstalk"),
            suspects_move=saved.flag("suspects_move"),
        )

    def read_model(self, saved: ArrayReader) -> RoomModel:
        return RoomModel.from_arrays(saved, self._channels, self._stft.length, self.context.hop)

    def _learn_parts(
        self, memory: RoomMemory, model: RoomModel, parts: Iterable[np.ndarray]
    ) -> tuple[RoomMemory, RoomModel]:
        for part in parts:
            spectra, _ = self._stft.spectra(part)
            if len(spectra) >= FEWEST_WINDOWS:
                fit, refused_rest = self._fitted(memory, spectra, doubted=False)
                moments, model = self._concluded(fit, len(spectra), model, math.inf)
                memory = RoomMemory(moments, refused_rest=refused_rest)
        return memory, model

    def _fitted(self, memory: RoomMemory, spectra: np.ndarray, doubted: bool) -> tuple[IvaFit, float]:
        """With an output for each talker; and the rest in which no further talker was found."""
        fit, refused_rest = IvaFit(memory.moments, spectra), 0.9 * memory.refused_rest
        if not memory.moments.windows:
            fit.settle(is_thorough=len(spectra) >= COUNTED_WINDOWS or self._channels <= FEW_MICROPHONES)
        else:
            sweeps = fit.outputs - 1 + doubted + (self._channels > 2)
            fit.sweep(sweeps)
            if len(spectra) >= COUNTED_WINDOWS:
                fit.align(is_settled=True)
            fit.sweep(sweeps)
        if len(talkers := fit.talkers(bool(self._requested) or not doubted)) < fit.outputs:
            fit.moments = fit.moments.only(talkers.tolist())
            fit.sweep(3)
        most = self._requested or (self._channels if fit.windows >= COUNTED_WINDOWS else 2)
        while fit.outputs < most:
            if (rest := fit.rest()) < max(LEAST_REST, 1.3 * refused_rest * (memory.moments.windows > 0)):
                break
            wider = fit.widened()
            if len(wider.talkers(bool(self._requested))) < wider.outputs:
                return fit, rest
            fit, refused_rest = wider, 0.0
        return fit, refused_rest

    def _concluded(
        self, fit: IvaFit, settled: int, old: RoomModel, memory_windows: float
    ) -> tuple[RoomMoments, RoomModel]:
        """The moments with the first `settled` windows in them, and a model from all the windows."""
        joining, others = fit.split(settled, SLACK_S * self._windows_a_second)
        moments = fit.moments.plus(joining, math.exp(-joining.windows / memory_windows))
        talkers, microphone = fit.outputs, fit.microphone
        if talkers == 1:  # all of the microphone, so that a newcomer's first words are not lost
            voices = self._passing([microphone])
        else:
            shares = [unpacked(share, fit.blur, 0.0) for share in moments.shares + others.shares]
            voices = with_echoes(fit.heard(), shares, fit.covariance, microphone)
        filters = self._stft.filters(voices)
        named = _named(filters, old, fit.covariance)
        if self._requested or (talkers == 1 and fit.windows < COUNTED_WINDOWS):
            named = {
                identity: named.get(identity, 0 * filters[0]) for identity in range(self._requested or 2)
            }
        active = ActiveSources(tuple(named), talkers, fit.rest() if talkers == 1 else 0.0)
        return moments, RoomModel(active, np.array(list(named.values())), self.context.hop)

    def _passing(self, microphones: Iterable[int]) -> np.ndarray:
        return np.eye(self._channels, dtype=complex)[list(microphones), :, None].repeat(
            self._stft.bins, axis=2
        )

    def _samples(self, seconds: float) -> int:
        return round(seconds * self._stft.rate_hz)


def _named(filters: np.ndarray, old: RoomModel, covariance: np.ndarray) -> dict[int, np.ndarray]:
    """By identity, in order. A talker keeps that of the old output which held most of their sound."""
    known = [k for k, taps in enumerate(old.filters) if taps.any()] if old.active.heard else []
    now, before = (taps[..., : covariance.shape[2]].astype(complex) for taps in (filters, old.filters[known]))
    likeness = product(product(now, covariance), adjoint(before)).real.sum(axis=2)
    pairs = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
    kept = {int(talker): old.active.identities[known[was]] for talker, was in pairs}
    free = (identity for identity in count() if identity not in kept.values())
    identities = [kept[talker] if talker in kept else next(free) for talker in range(len(filters))]
    return {identity: filters[identities.index(identity)] for identity in sorted(identities)}


def _relative_powers(spectra: np.ndarray, moments: RoomMoments) -> np.ndarray:
    """Each window's power over the mean of those in the moments."""
    parts = spectra.view(np.float32)
    usual = np.einsum("kmmf->f", moments.shares).sum(dtype=float) / max(moments.windows, 1)
    return np.einsum("tmf,tmf->t", parts, parts) / usual if usual else np.ones(len(spectra))


def _is_clipping(samples: np.ndarray) -> bool:
    clipped = clipped_samples(samples[None], CLIPPING_TOLERANCE)[0].T
    return bool((clipped[:, 1:] & clipped[:, :-1]).mean(axis=1).max() > CLIPPED)


def _track_crosstalk(memory: RoomMemory, assessment: SoundAssessment) -> tuple[RoomMemory, bool]:
    """Whether a talker has moved: the crosstalk leapt and, unlike a cough's, is high a test later."""
    if not assessment.evidence:
        return memory, False
    crosstalk = assessment.evidence.newest_crosstalk
    if crosstalk < max(MOST_CROSSTALK, 3 * memory.usual_crosstalk):
        usual = 0.6 * min(memory.usual_crosstalk, 3 * crosstalk + 0.01) + 0.4 * crosstalk
        if assessment.levels is None:  # it may yet rise with each turn of a talker who is poorly known
            usual = max(0.9 * memory.usual_crosstalk, crosstalk)
        return replace(memory, usual_crosstalk=usual, suspects_move=False), False
    if not memory.suspects_move:
        return replace(memory, suspects_move=True), False
    return replace(memory, usual_crosstalk=crosstalk, suspects_move=False), True
