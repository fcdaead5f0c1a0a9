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
from streambss.methods.common.verdict import SoundAssessment, SoundCriteria, assess
from streambss.methods.room.algebra import adjoint, product
from streambss.methods.room.covariances import unpacked
from streambss.methods.room.fit import IvaFit
from streambss.methods.room.iva import with_echoes
from streambss.methods.room.model import RoomModel
from streambss.methods.room.moments import RoomMoments
from streambss.methods.room.stft import Stft

MOST_MICROPHONES = 8
FEW_MICROPHONES = 4  # with up to this many, even the first fits can afford to be thorough
MEMORY_S = 60.0  # by default
REWEIGHTED_S = 6.0  # each fit reweights the windows this recent; older ones join the running moments
SINCE_MOVE_S = 3.0  # after a talker moves, the moments restart from this much of the newest sound
SLACK_S = 20.0  # the moments accept this much of a talker's speech, however little the others have said
FEWEST_WINDOWS = 6  # needed for a fit
FIRST_PARTS = 2  # of a whole recording, used for the initial unmixing
LEAST_RESIDUAL = 0.01  # look for another talker only if this share of the newest power is unexplained
# Until the first `separable`, sound with this many times the mean power restarts the moments: what came
# before was only background noise.
BACKGROUND = 30
PAUSE = 0.02  # a window below this share of the mean power, and near the quietest one, is skipped as a pause
LOUDEST = 4  # a window is scaled down to at most this multiple of the mean power
COUNTED_WINDOWS = 24  # needed to find a number of talkers other than two, or to realign a warm fit
CLIPPED = 0.003  # a channel is clipping if over this share of its samples stay at its extreme value
CLIPPING_TOLERANCE = 1e-3  # dither or a filter after the clipping leaves its level slightly uneven
MOST_CROSSTALK = 0.015  # for the verdict `separable`


@dataclass(frozen=True)
class RoomMemory:
    moments: RoomMoments
    waiting: int = 0  # how many of the newest samples have not joined the moments
    refused_residual: float = (
        0.0  # `IvaFit.residual_share` when a search for another talker last failed; decays
    )
    usual_crosstalk: float = 1.0  # the baseline against which a jump in crosstalk is detected
    suspects_move: bool = False  # whether the last test found such a jump

    def to_arrays(self) -> Arrays:
        return {
            "moments": self.moments.to_arrays(),
            "waiting": self.waiting,
            "refused_residual": self.refused_residual,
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
        self.rate_hz = settings.rate_hz
        self._requested = len(settings.sources) if settings.sources else None
        self._windows_a_second = settings.rate_hz / self._stft.hop
        self._memory_windows = (settings.memory_s or MEMORY_S) * self._windows_a_second

    def start(self) -> tuple[RoomMemory, RoomModel]:
        identities = tuple(range(self._requested or 2))
        passing = self._passing(identities)
        model = RoomModel(ActiveSources(identities), self._stft.filters(passing), self.context.hop)
        return RoomMemory(RoomMoments.empty(self._passing(range(self._channels)).mean(axis=0)[None])), model

    def assess(
        self, samples: np.ndarray, published: np.ndarray, model: RoomModel, previous: SoundAssessment
    ) -> SoundAssessment:
        return assess(samples, published, model.active, SoundCriteria(self.rate_hz, MOST_CROSSTALK), previous)

    def learn(
        self,
        memory: RoomMemory,
        model: RoomModel,
        recent: np.ndarray,
        fresh: int,
        assessment: SoundAssessment,
    ) -> tuple[RoomMemory, RoomModel]:
        # Clipping raises the crosstalk just as a moving talker does, so clipped sound is skipped.
        if assessment.levels is not None and _is_clipping(recent[-fresh:]):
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
            memory = replace(memory, moments=RoomMoments.empty(memory.moments.unmixing), refused_residual=0.0)
        else:  # a bang must not outweigh the talkers
            spectra *= np.sqrt(LOUDEST / np.maximum(relative_powers, LOUDEST)).astype(np.float32)[
                :, None, None
            ]
        due = max(span - self._samples(REWEIGHTED_S), 0) // self._stft.hop * self._stft.hop
        doubted = assessment.verdict != Verdict.SEPARABLE
        fit, refused_residual = self._fitted(memory, spectra, doubted)
        moments, model = self._moments_and_model(
            fit, int(np.searchsorted(starts, due)), model, self._memory_windows
        )
        return replace(memory, moments=moments, waiting=span - due, refused_residual=refused_residual), model

    def learn_whole(
        self, memory: RoomMemory, model: RoomModel, parts: Callable[[], Iterator[np.ndarray]]
    ) -> tuple[RoomMemory, RoomModel]:
        # Fit an initial unmixing first, so that no window joins the moments with poor weights.
        if not memory.moments.windows:
            first, model = self._learn_parts(memory, model, islice(parts(), FIRST_PARTS))
            memory = RoomMemory(RoomMoments.empty(first.moments.unmixing))
        return self._learn_parts(memory, model, parts())

    def read_memory(self, saved: ArrayReader) -> RoomMemory:
        return RoomMemory(
            moments=RoomMoments.from_arrays(saved.part("moments"), self._channels, self._stft.bins),
            waiting=saved.integer("waiting", least=0),
            refused_residual=saved.number("refused_residual"),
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
                fit, refused_residual = self._fitted(memory, spectra, doubted=False)
                moments, model = self._moments_and_model(fit, len(spectra), model, math.inf)
                memory = RoomMemory(moments, refused_residual=refused_residual)
        return memory, model

    def _fitted(self, memory: RoomMemory, spectra: np.ndarray, doubted: bool) -> tuple[IvaFit, float]:
        """A fit with one output for each talker, and the new value of `RoomMemory.refused_residual`.

        Outputs that are not talkers are dropped. More are then tried, one by one, while the residual is
        large.
        """
        fit, refused_residual = IvaFit(memory.moments, spectra), 0.9 * memory.refused_residual
        if not memory.moments.windows:
            fit.cold_start(is_thorough=len(spectra) >= COUNTED_WINDOWS or self._channels <= FEW_MICROPHONES)
        else:
            sweeps = fit.outputs - 1 + doubted + (self._channels > 2)
            fit.sweep(sweeps)
            if len(spectra) >= COUNTED_WINDOWS:
                fit.align(is_warm=True)
            fit.sweep(sweeps)
        if len(talkers := fit.talkers(bool(self._requested) or not doubted)) < fit.outputs:
            fit.moments = fit.moments.only(talkers.tolist())
            fit.sweep(3)
        most = self._requested or (self._channels if fit.windows >= COUNTED_WINDOWS else 2)
        while fit.outputs < most:
            if (residual := fit.residual_share()) < max(
                LEAST_RESIDUAL, 1.3 * refused_residual * (memory.moments.windows > 0)
            ):
                break
            wider = fit.with_extra_output()
            if len(wider.talkers(bool(self._requested))) < wider.outputs:
                return fit, residual
            fit, refused_residual = wider, 0.0
        return fit, refused_residual

    def _moments_and_model(
        self, fit: IvaFit, due: int, old: RoomModel, memory_windows: float
    ) -> tuple[RoomMoments, RoomModel]:
        """The running moments with the first `due` windows added, and a model from all the windows."""
        joining, others = fit.split(due, SLACK_S * self._windows_a_second)
        moments = fit.moments.plus(joining, math.exp(-joining.windows / memory_windows))
        talkers, microphone = fit.outputs, fit.microphone
        if talkers == 1:  # pass the whole microphone through, so that a newcomer's first words are not lost
            voices = self._passing([microphone])
        else:
            shares = [unpacked(share, fit.smoothing, 0.0) for share in moments.shares + others.shares]
            voices = with_echoes(fit.scaled_unmixing(), shares, fit.covariance, microphone)
        filters = self._stft.filters(voices)
        named = _named(filters, old, fit.covariance)
        if self._requested or (talkers == 1 and fit.windows < COUNTED_WINDOWS):
            named = {
                identity: named.get(identity, 0 * filters[0]) for identity in range(self._requested or 2)
            }
        active = ActiveSources(tuple(named), talkers, fit.residual_share() if talkers == 1 else 0.0)
        return moments, RoomModel(active, np.array(list(named.values())), self.context.hop)

    def _passing(self, microphones: Iterable[int]) -> np.ndarray:
        return np.eye(self._channels, dtype=complex)[list(microphones), :, None].repeat(
            self._stft.bins, axis=2
        )

    def _samples(self, seconds: float) -> int:
        return round(seconds * self._stft.rate_hz)


def _named(filters: np.ndarray, old: RoomModel, covariance: np.ndarray) -> dict[int, np.ndarray]:
    """The filters keyed by identity, in order.

    Each talker takes the identity of the old output that held most of their sound, or else the first free
    one.
    """
    known = [k for k, taps in enumerate(old.filters) if taps.any()] if old.active.heard else []
    now, before = (taps[..., : covariance.shape[2]].astype(complex) for taps in (filters, old.filters[known]))
    similarity = product(product(now, covariance), adjoint(before)).real.sum(axis=2)
    pairs = zip(*linear_sum_assignment(similarity, maximize=True), strict=True)
    kept = {int(talker): old.active.identities[known[was]] for talker, was in pairs}
    free = (identity for identity in count() if identity not in kept.values())
    identities = [kept[talker] if talker in kept else next(free) for talker in range(len(filters))]
    return {identity: filters[identities.index(identity)] for identity in sorted(identities)}


def _relative_powers(spectra: np.ndarray, moments: RoomMoments) -> np.ndarray:
    """Each window's power, relative to the mean power of the windows in the moments."""
    parts = spectra.view(np.float32)
    usual = np.einsum("kmmf->f", moments.shares).sum(dtype=float) / max(moments.windows, 1)
    return np.einsum("tmf,tmf->t", parts, parts) / usual if usual else np.ones(len(spectra))


def _is_clipping(samples: np.ndarray) -> bool:
    clipped = clipped_samples(samples[None], CLIPPING_TOLERANCE)[0].T
    return bool((clipped[:, 1:] & clipped[:, :-1]).mean(axis=1).max() > CLIPPED)


def _track_crosstalk(memory: RoomMemory, assessment: SoundAssessment) -> tuple[RoomMemory, bool]:
    """Update the crosstalk's baseline, and say whether a talker has moved.

    After a move the crosstalk jumps and is still high at the next test. After a cough it is not.
    """
    if not assessment.evidence:
        return memory, False
    crosstalk = assessment.evidence.newest_crosstalk
    if crosstalk < max(MOST_CROSSTALK, 3 * memory.usual_crosstalk):
        usual = 0.6 * min(memory.usual_crosstalk, 3 * crosstalk + 0.01) + 0.4 * crosstalk
        # Until the first `separable`, track the peaks: crosstalk may rise whenever a poorly fitted talker
        # speaks.
        if assessment.levels is None:
            usual = max(0.9 * memory.usual_crosstalk, crosstalk)
        return replace(memory, usual_crosstalk=usual, suspects_move=False), False
    if not memory.suspects_move:
        return replace(memory, suspects_move=True), False
    return replace(memory, usual_crosstalk=crosstalk, suspects_move=False), True
