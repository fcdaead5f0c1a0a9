"""Keep a room's moments up to date, refit the filters to them, and notice when a talker moves."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np
from scipy.optimize import linear_sum_assignment

from streambss.core.errors import StreambssError
from streambss.core.settings import Settings
from streambss.core.verdict import Verdict
from streambss.methods.common.active_sources import ActiveSources
from streambss.methods.common.learner import FittedSound
from streambss.methods.common.verdict import SoundAssessment, SoundCriteria
from streambss.methods.room.algebra import adjoint, product
from streambss.methods.room.covariances import unpacked
from streambss.methods.room.fit import IvaFit
from streambss.methods.room.iva import with_echoes
from streambss.methods.room.model import RoomModel
from streambss.methods.room.moments import RoomMoments
from streambss.methods.room.stft import Stft
from streambss.methods.room.talkers import AHEAD_OF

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
MOST_CROSSTALK = 0.015
ADVICE = "more talkers than microphones, talkers who move, long echo or noise"


@dataclass(frozen=True)
class RoomMemory:
    moments: RoomMoments
    waiting: int = 0  # the newest samples, which have not joined the moments
    refused_rest: float = 0.0  # see `IvaFit.rest`: the last in which no further talker was found
    usual_crosstalk: float = 1.0
    is_alarmed: bool = False  # by the last test


@dataclass
class RoomLearnt(FittedSound):
    memory: RoomMemory
    model: RoomModel
    fading: RoomModel


class RoomLearner:
    learnt_type: type[FittedSound] = RoomLearnt
    recent_s = 11.5
    waits_s = (3.5, 1.5)

    def __init__(self, settings: Settings, channels: int) -> None:
        if channels > MOST_MICROPHONES:
            raise StreambssError(
                f"room mode takes up to {MOST_MICROPHONES} microphones, not {channels}; "
                "leave some out or, for states, use spectral mode"
            )
        self._windows, self._channels = Stft(settings.rate_hz), channels
        self.reach = self._windows.reach
        self.standard = SoundCriteria(settings.rate_hz, MOST_CROSSTALK, ADVICE)
        self._told = len(settings.sources) if settings.sources else None
        self._windows_a_second = settings.rate_hz / self._windows.hop
        self._memory_windows = (settings.memory_s or MEMORY_S) * self._windows_a_second

    def start(self) -> tuple[RoomMemory, RoomModel]:
        identities = tuple(range(self._told or 2))
        passing = self._passing(identities)
        model = RoomModel(ActiveSources(identities), self._windows.filters(passing), self.reach.hop)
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
            return replace(memory, waiting=0, is_alarmed=False), model
        memory, has_moved = _watched(memory, assessment)
        span = min(memory.waiting + fresh, self._samples(SINCE_MOVE_S) if has_moved else len(recent))
        spectra, starts = self._windows.spectra(recent[len(recent) - span :])
        leaps = _leaps(spectra, memory.moments)
        if np.any(is_pause := leaps < min(PAUSE, 3 * leaps.min(initial=1))):
            spectra, starts, leaps = spectra[~is_pause], starts[~is_pause], leaps[~is_pause]
        if len(spectra) < FEWEST_WINDOWS:
            return replace(memory, waiting=span), model
        if has_moved or (assessment.levels is None and np.mean(leaps) > BACKGROUND):
            memory = replace(memory, moments=RoomMoments.empty(memory.moments.unmixing), refused_rest=0.0)
        else:  # a bang must not outweigh the talkers
            spectra *= np.sqrt(LOUDEST / np.maximum(leaps, LOUDEST)).astype(np.float32)[:, None, None]
        settled = max(span - self._samples(REWEIGHED_S), 0) // self._windows.hop * self._windows.hop
        doubted = assessment.verdict != Verdict.SEPARABLE
        fitting, refused_rest = self._fitted(memory, spectra, doubted)
        moments, model = self._concluded(
            fitting, int(np.searchsorted(starts, settled)), model, self._memory_windows
        )
        return replace(memory, moments=moments, waiting=span - settled, refused_rest=refused_rest), model

    def learn_whole(
        self, memory: RoomMemory, model: RoomModel, parts: Callable[[], Iterator[np.ndarray]]
    ) -> tuple[RoomMemory, RoomModel]:
        if not memory.moments.windows:  # a first unmixing, so that no window is weighed by a poor one
            first, model = self._learn_parts(memory, model, islice(parts(), FIRST_PARTS))
            memory = RoomMemory(RoomMoments.empty(first.moments.unmixing))
        return self._learn_parts(memory, model, parts())

    def linear_sources(self, learnt: RoomLearnt) -> None:
        return None

    def check(self, learnt: RoomLearnt) -> None:
        moments, m, bins = learnt.memory.moments, self._channels, self._windows.bins
        k, length = len(moments.unmixing), self._windows.length
        shapes = [
            array.shape for array in (moments.unmixing, moments.weighted, moments.shares, moments.tallies)
        ]
        if not 1 <= k <= m or shapes != [(k, m, bins), (k, m, m, bins), (k, m, m, bins), (k, AHEAD_OF + k)]:
            raise ValueError("the moments do not fit together")
        for model in learnt.model, learnt.fading:
            if (model.filters.shape, model.hop) != (
                (len(model.census.identities), m, length // 2 + 1),
                self.reach.hop,
            ):
                raise ValueError("the filters do not fit")

    def _learn_parts(
        self, memory: RoomMemory, model: RoomModel, parts: Iterable[np.ndarray]
    ) -> tuple[RoomMemory, RoomModel]:
        for part in parts:
            spectra, _ = self._windows.spectra(part)
            if len(spectra) >= FEWEST_WINDOWS:
                fitting, refused_rest = self._fitted(memory, spectra, doubted=False)
                moments, model = self._concluded(fitting, len(spectra), model, math.inf)
                memory = RoomMemory(moments, refused_rest=refused_rest)
        return memory, model

    def _fitted(self, memory: RoomMemory, spectra: np.ndarray, doubted: bool) -> tuple[IvaFit, float]:
        """With an output for each talker; and the rest in which no further talker was found."""
        fitting, refused_rest = IvaFit(memory.moments, spectra), 0.9 * memory.refused_rest
        if not memory.moments.windows:
            fitting.settle(is_thorough=len(spectra) >= COUNTED_WINDOWS or self._channels <= FEW_MICROPHONES)
        else:
            sweeps = fitting.outputs - 1 + doubted + (self._channels > 2)
            fitting.sweep(sweeps)
            if len(spectra) >= COUNTED_WINDOWS:
                fitting.align(is_settled=True)
            fitting.sweep(sweeps)
        if len(talkers := fitting.talkers(bool(self._told) or not doubted)) < fitting.outputs:
            fitting.moments = fitting.moments.only(talkers.tolist())
            fitting.sweep(3)
        most = self._told or (self._channels if fitting.windows >= COUNTED_WINDOWS else 2)
        while fitting.outputs < most:
            if (rest := fitting.rest()) < max(LEAST_REST, 1.3 * refused_rest * (memory.moments.windows > 0)):
                break
            wider = fitting.widened()
            if len(wider.talkers(bool(self._told))) < wider.outputs:
                return fitting, rest
            fitting, refused_rest = wider, 0.0
        return fitting, refused_rest

    def _concluded(
        self, fitting: IvaFit, settled: int, old: RoomModel, memory_windows: float
    ) -> tuple[RoomMoments, RoomModel]:
        """The moments with the first `settled` windows in them, and a model from all the windows."""
        joining, others = fitting.split(settled, SLACK_S * self._windows_a_second)
        moments = fitting.moments.plus(joining, math.exp(-joining.windows / memory_windows))
        talkers, microphone = fitting.outputs, fitting.microphone
        if talkers == 1:  # all of the microphone, so that a newcomer's first words are not lost
            voices = self._passing([microphone])
        else:
            shares = [unpacked(share, fitting.blur, 0.0) for share in moments.shares + others.shares]
            voices = with_echoes(fitting.heard(), shares, fitting.covariance, microphone)
        filters = self._windows.filters(voices)
        named = _named(filters, old, fitting.covariance)
        if self._told or (talkers == 1 and fitting.windows < COUNTED_WINDOWS):
            named = {identity: named.get(identity, 0 * filters[0]) for identity in range(self._told or 2)}
        census = ActiveSources(tuple(named), talkers, fitting.rest() if talkers == 1 else 0.0)
        return moments, RoomModel(census, np.array(list(named.values())), self.reach.hop)

    def _passing(self, microphones: Iterable[int]) -> np.ndarray:
        return np.eye(self._channels, dtype=complex)[list(microphones), :, None].repeat(
            self._windows.bins, axis=2
        )

    def _samples(self, seconds: float) -> int:
        return round(seconds * self._windows.rate_hz)


def _named(filters: np.ndarray, old: RoomModel, covariance: np.ndarray) -> dict[int, np.ndarray]:
    """By identity, in order. A talker keeps that of the old output which held most of their sound."""
    known = [k for k, taps in enumerate(old.filters) if taps.any()] if old.census.heard else []
    now, before = (taps[..., : covariance.shape[2]].astype(complex) for taps in (filters, old.filters[known]))
    likeness = product(product(now, covariance), adjoint(before)).real.sum(axis=2)
    pairs = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
    kept = {int(talker): old.census.identities[known[was]] for talker, was in pairs}
    free = (identity for identity in count() if identity not in kept.values())
    identities = [kept[talker] if talker in kept else next(free) for talker in range(len(filters))]
    return {identity: filters[identities.index(identity)] for identity in sorted(identities)}


def _leaps(spectra: np.ndarray, moments: RoomMoments) -> np.ndarray:
    """Each window's power over the mean of those in the moments."""
    parts = spectra.view(np.float32)
    usual = np.einsum("kmmf->f", moments.shares).sum(dtype=float) / max(moments.windows, 1)
    return np.einsum("tmf,tmf->t", parts, parts) / usual if usual else np.ones(len(spectra))


def _is_clipping(samples: np.ndarray) -> bool:
    sizes = np.abs(np.ascontiguousarray(samples.T))
    at_rail = sizes > 0.999 * np.fmax.reduce(sizes, axis=1, keepdims=True)
    return bool((at_rail[:, 1:] & at_rail[:, :-1]).mean(axis=1).max() > CLIPPED)


def _watched(memory: RoomMemory, assessment: SoundAssessment) -> tuple[RoomMemory, bool]:
    """Whether a talker has moved: the crosstalk leapt and, unlike a cough's, is high a test later."""
    if not assessment.evidence:
        return memory, False
    crosstalk = assessment.evidence.newest_crosstalk
    if crosstalk < max(MOST_CROSSTALK, 3 * memory.usual_crosstalk):
        usual = 0.6 * min(memory.usual_crosstalk, 3 * crosstalk + 0.01) + 0.4 * crosstalk
        if assessment.levels is None:  # it may yet rise with each turn of a talker who is poorly known
            usual = max(0.9 * memory.usual_crosstalk, crosstalk)
        return replace(memory, usual_crosstalk=usual, is_alarmed=False), False
    if not memory.is_alarmed:
        return replace(memory, is_alarmed=True), False
    return replace(memory, usual_crosstalk=crosstalk, is_alarmed=False), True
