"""Keep a room's moments up to date, refit the filters to them, and notice when a talker moves."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from streambss.errors import StreambssError
from streambss.methods.settings import Settings
from streambss.methods.sound.protocol import Learnt
from streambss.methods.sound.room.fitting import Fitting
from streambss.methods.sound.room.model import RoomModel
from streambss.methods.sound.room.moments import LOADING, RoomMoments
from streambss.methods.sound.room.talkers import heard_talkers
from streambss.methods.sound.room.windows import Windows
from streambss.moments.weighted import unpacked
from streambss.separation.sound.census import Census, in_places
from streambss.separation.sound.projection import adjoint, as_heard, product, with_echoes
from streambss.separation.sound.verdict import SoundAssessment, Standard
from streambss.separation.verdict import Verdict

MOST_MICROPHONES = 8
MEMORY_S = 60.0  # by default
REWEIGHED_S = 5.0  # windows wait this long, and are weighed by ever better fits, before they join the moments
SINCE_MOVE_S = 3.0
FEWEST_WINDOWS = 6
COUNTED_WINDOWS = 24  # before it may say that there is only one talker
MOST_CROSSTALK = 0.03
ADVICE = "more talkers than microphones, talkers who move, long echo or noise"


@dataclass(frozen=True)
class RoomMemory:
    moments: RoomMoments
    waiting: int = 0  # the newest samples, which have not joined the moments
    usual_crosstalk: float = 1.0
    is_alarmed: bool = False  # by the last test


@dataclass
class RoomLearnt(Learnt):
    memory: RoomMemory
    model: RoomModel
    fading: RoomModel


class RoomLearner:
    learnt_type: type[Learnt] = RoomLearnt
    recent_s = 10.5
    waits_s = (3.5, 1.5)

    def __init__(self, settings: Settings, channels: int) -> None:
        if channels > MOST_MICROPHONES:
            raise StreambssError(
                f"room mode takes up to {MOST_MICROPHONES} microphones, not {channels}; leave some out"
            )
        self._windows, self._channels = Windows(settings.rate_hz), channels
        self.reach = self._windows.reach
        self.standard = Standard(settings.rate_hz, MOST_CROSSTALK, ADVICE)
        self._told = len(settings.sources) if settings.sources else None
        self._windows_a_second = settings.rate_hz / self._windows.hop
        self._memory_windows = (settings.memory_s or MEMORY_S) * self._windows_a_second

    def start(self) -> tuple[RoomMemory, RoomModel]:
        count = self._told or 2
        passing = np.repeat(
            np.eye(self._channels, dtype=complex)[: count + 1, :, None], self._windows.bins, axis=2
        )
        return RoomMemory(RoomMoments.empty(passing)), self._model(
            Census(tuple(range(count))), passing[:count]
        )

    def learn(
        self,
        memory: RoomMemory,
        model: RoomModel,
        recent: np.ndarray,
        fresh: int,
        assessment: SoundAssessment,
    ) -> tuple[RoomMemory, RoomModel]:
        memory, has_moved = _watched(memory, assessment)
        moments, span = memory.moments, min(memory.waiting + fresh, len(recent))
        if has_moved:
            moments, span = RoomMoments.empty(moments.unmixing), min(span, self._samples(SINCE_MOVE_S))
        spectra, starts = self._windows.spectra(recent[len(recent) - span :])
        if len(spectra) < FEWEST_WINDOWS:
            return replace(memory, waiting=span), model
        fitting = Fitting(moments, spectra)
        if has_moved or not model.census.heard:
            _settle(fitting)
        elif assessment.verdict != Verdict.SEPARABLE:
            fitting.sweep(2)
            fitting.align()
        fitting.sweep(2)
        settled = max(span - self._samples(REWEIGHED_S), 0) // self._windows.hop * self._windows.hop
        moments, model = self._concluded(
            fitting, int(np.searchsorted(starts, settled)), memory.moments, model, self._memory_windows
        )
        return replace(memory, moments=moments, waiting=span - settled), model

    def learn_whole(
        self, memory: RoomMemory, model: RoomModel, parts: Callable[[], Iterator[np.ndarray]]
    ) -> tuple[RoomMemory, RoomModel]:
        for part in parts():
            spectra, _ = self._windows.spectra(part)
            if len(spectra) >= FEWEST_WINDOWS:
                fitting = Fitting(memory.moments, spectra)
                if memory.moments.windows < 100:
                    _settle(fitting)
                fitting.sweep(3)
                moments, model = self._concluded(fitting, len(spectra), memory.moments, model, math.inf)
                memory = RoomMemory(moments)
        return memory, model

    def linear_sources(self, learnt: RoomLearnt) -> None:
        return None

    def check(self, learnt: RoomLearnt) -> None:
        moments, m, bins = learnt.memory.moments, self._channels, self._windows.bins
        k, length = len(moments.unmixing), self._windows.length
        shapes = [
            array.shape for array in (moments.unmixing, moments.weighted, moments.shares, moments.tallies)
        ]
        if not 2 <= k <= m or shapes != [(k, m, bins), (k, m, m, bins), (k, m, m, bins), (k, 4)]:
            raise ValueError("the moments do not fit together")
        for model in learnt.model, learnt.fading:
            if (model.filters.shape, model.hop) != (
                (len(model.census.identities), m, length // 2 + 1),
                self.reach.hop,
            ):
                raise ValueError("the filters do not fit")

    def _concluded(
        self, fitting: Fitting, settled: int, before: RoomMoments, old: RoomModel, memory_windows: float
    ) -> tuple[RoomMoments, RoomModel]:
        """The moments with the first `settled` windows in them, and a model from all the windows."""
        joining, others = fitting.split(settled, slack=10 * self._windows_a_second)
        moments = fitting.moments.plus(joining, math.exp(-joining.windows / memory_windows))
        everything = moments.plus(others)
        talkers, residue = heard_talkers(everything.tallies, everything.windows)
        covariance, microphone, heard = fitting.covariance, fitting.microphone, fitting.heard()

        known = (
            list(old.census.identities)
            if old.census.heard >= len(old.census.identities)
            else [0][: old.census.heard]
        )
        likeness = product(
            product(heard[talkers], covariance),
            adjoint(as_heard(before.unmixing, covariance, microphone)[known]),
        )
        now, was = linear_sum_assignment(likeness.real.sum(axis=2), maximize=True)
        order = in_places({known[w]: talkers[n] for n, w in zip(now, was, strict=True)}, talkers, len(heard))

        identities = tuple(place for place, output in enumerate(order) if output in talkers)
        if self._told or everything.windows < COUNTED_WINDOWS:
            identities = tuple(range(self._told or max(2, identities[-1] + 1)))
        outputs = [order[place] for place in identities]
        if len(outputs) == 1:  # so that a newcomer's first words are not lost
            published = np.eye(self._channels)[microphone][None, :, None] * np.ones(self._windows.bins)
        else:
            shares = [unpacked(everything.shares[output], fitting.blur, 0.0) for output in outputs]
            total = unpacked(everything.shares.sum(axis=0), fitting.blur, LOADING)
            published = with_echoes(heard[outputs], shares, total, microphone)

        wanted = min(max(identities[-1] + 1, len(talkers), 2) + 1, self._channels)
        moments = moments.only(order[:wanted])
        if len(order) < wanted:
            moments = moments.with_spare(covariance)
        return moments, self._model(Census(identities, len(talkers), residue), published)

    def _model(self, census: Census, unmixing: np.ndarray) -> RoomModel:
        return RoomModel(census, self._windows.filters(unmixing), self.reach.hop)

    def _samples(self, seconds: float) -> int:
        return round(seconds * self._windows.rate_hz)


def _settle(fitting: Fitting) -> None:
    """From far off. Whole windows' variances come first, for they bind the bins together."""
    fitting.sweep(4, local=False)
    fitting.align()
    fitting.sweep(2)
    fitting.align()


def _watched(memory: RoomMemory, assessment: SoundAssessment) -> tuple[RoomMemory, bool]:
    """Whether a talker has moved: the crosstalk leapt, and is still high a test later, as a cough's is not."""
    if not assessment.evidence:
        return memory, False
    crosstalk = assessment.evidence.newest_crosstalk
    if crosstalk < max(MOST_CROSSTALK, 3 * memory.usual_crosstalk):
        usual = 0.6 * min(memory.usual_crosstalk, 3 * crosstalk + 0.01) + 0.4 * crosstalk
        return replace(memory, usual_crosstalk=usual, is_alarmed=False), False
    if not memory.is_alarmed:
        return replace(memory, is_alarmed=True), False
    return replace(memory, usual_crosstalk=crosstalk, is_alarmed=False), True
