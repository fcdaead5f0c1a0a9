"""Keep a room's moments up to date, count its sources, refit the filters, and notice when a talker moves."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from streambss.core.arrays import ArrayReader
from streambss.core.errors import StreambssError
from streambss.core.settings import Settings
from streambss.core.verdict import Verdict
from streambss.methods.common.active_sources import ActiveSources
from streambss.methods.common.clipping import clipped_samples
from streambss.methods.common.verdict import SoundAssessment
from streambss.methods.room.fit import RoomFit
from streambss.methods.room.memory import RoomMemory
from streambss.methods.room.model import RoomModel
from streambss.methods.room.moves import track_crosstalk
from streambss.methods.room.outputs import Outputs, loudest_microphones, microphone_ranks
from streambss.methods.room.search import UNSETTLED, Counted, heard_sources, recounted
from streambss.methods.room.stft import PAST_WINDOWS, Stft
from streambss.methods.room.verdict import assess_room

MEMORY_S = 60.0  # by default
FIRST_FIT_S = 0.7  # of usable windows
# After a start, a move or a new source, every fit weights this much sound anew before it joins the moments.
REWEIGHTED_S = 8.0
SINCE_MOVE_S = 3.0  # after a talker moves, the moments restart from this much of the newest sound
CHEAP_S = 5.0  # at the start, a fit on less sound than this takes two iterations
COUNTED_S = 2.5  # of sound is needed to find more than two sources
# Until the first `separable`, sound with this many times the mean power restarts the moments: what came
# before was only background noise.
BACKGROUND = 30
CLIPPED = 0.003  # a channel is clipping if over this share of its samples stay at its extreme value
CLIPPING_TOLERANCE = 1e-3  # dither or a filter after the clipping leaves its level slightly uneven


class RoomLearner:
    recent_s = 11.5
    waits_s = (3.5, 1.5)

    def __init__(self, settings: Settings, channels: int) -> None:
        if channels not in PAST_WINDOWS:
            raise StreambssError(
                f"room mode takes up to {max(PAST_WINDOWS)} microphones, not {channels}; "
                "choose some with --columns or, for states, use spectral mode"
            )
        self.rate_hz, self._channels = settings.rate_hz, channels
        self._stft = Stft(settings.rate_hz, channels)
        self._outputs = Outputs(self._stft, settings.as_heard_at)
        self.context, self.fit_context = self._outputs.context, self._stft.past * self._stft.hop
        self._requested = len(settings.sources) if settings.sources else None
        self._memory_windows = self._windows(settings.memory_s or MEMORY_S)

    def start(self) -> tuple[RoomMemory, RoomModel]:
        return RoomMemory(), self._outputs.passing(self._requested or 2)

    def assess(
        self, samples: np.ndarray, published: np.ndarray, model: RoomModel, previous: SoundAssessment
    ) -> SoundAssessment:
        return assess_room(samples, published, model, self.rate_hz, previous)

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
        memory, has_moved = track_crosstalk(memory, assessment)
        waiting = min(memory.waiting + fresh, len(recent))
        if has_moved and len(memory.identities) == (self._requested or self._channels):
            memory, waiting = memory.restarted(), round(SINCE_MOVE_S * self.rate_hz)
        elif assessment.levels is None and 0 < BACKGROUND * memory.input_power < _power(recent[-fresh:]):
            memory, waiting = RoomMemory(), fresh
        # While a test fails, sound is weighted anew by each fit, so that no poor weights are kept.
        is_doubted = assessment.evidence is not None and assessment.verdict != Verdict.SEPARABLE
        samples, is_due = recent[-(waiting + self._stft.span) :], waiting >= REWEIGHTED_S * self.rate_hz
        return self._refitted(
            replace(memory, waiting=waiting), model, samples, self._memory_windows, is_doubted, is_due
        )

    def learn_whole(
        self, memory: RoomMemory, model: RoomModel, parts: Callable[[], Iterator[np.ndarray]]
    ) -> tuple[RoomMemory, RoomModel]:
        for part in parts():
            for is_due in False, False, True:
                memory, model = self._refitted(
                    replace(memory, least_windows=0), model, part, math.inf, False, is_due
                )
                if not memory.is_provisional:
                    break
        return memory, model

    def ordered(self, memory: RoomMemory, model: RoomModel) -> tuple[RoomMemory, RoomModel]:
        """With the sources named anew, in the order of their nearest microphones."""
        if memory.identities == memory.ranks:
            return memory, model
        ranks = dict(zip(memory.identities, memory.ranks, strict=True))
        order = np.argsort([ranks.get(identity, len(ranks)) for identity in model.active.identities])
        active = replace(model.active, identities=tuple(range(len(order))))
        renamed = replace(model, active=active, filters=model.filters[order])
        return replace(memory, identities=memory.ranks), renamed

    def read_memory(self, saved: ArrayReader) -> RoomMemory:
        return RoomMemory.from_arrays(saved, self._stft, self._outputs.length)

    def read_model(self, saved: ArrayReader) -> RoomModel:
        return RoomModel.from_arrays(saved, self._channels, self._outputs.length, self.context.hop)

    def _refitted(
        self,
        memory: RoomMemory,
        model: RoomModel,
        samples: np.ndarray,
        memory_windows: float,
        is_doubted: bool,
        is_due: bool,
    ) -> tuple[RoomMemory, RoomModel]:
        """`samples` have not joined the moments. They do now if the fit is settled, or if they are due."""
        if len(samples) < self._stft.span + self._outputs.length:
            return memory, model
        fit = RoomFit(self._stft, samples, memory.moments, memory_windows)
        if fit.windows < max(memory.least_windows, self._windows(FIRST_FIT_S)):
            return memory, model
        fit, moments, refused_share = self._counted(fit, memory, is_doubted)
        is_provisional = (memory.is_provisional or len(fit.filters) > len(memory.identities)) and not is_due
        joins = is_due or not (is_provisional or is_doubted)

        levels = fit.levels()
        microphones, ranks = loudest_microphones(levels, memory.microphones), microphone_ranks(levels)
        taps = self._outputs.taps(fit.filters, fit.gains, microphones)
        kept_echo = memory.echo_moments if len(taps) == len(memory.identities) else None
        taps, echo_moments = self._outputs.as_heard(taps, samples, kept_echo, fit.decay)
        settled = memory.identities if fit.earlier else ()
        # Names are first given by nearest microphone. A map of mere background noise has none to hand on.
        has_names = memory.identities or model.active.heard > 1
        identities = self._outputs.identities(taps, model, samples, settled) if has_names else ranks
        # The second output stays for a while, though silent, as a second talker often joins at once.
        silent = () if fit.earlier or len(taps) > 1 else (int(not identities[0]),)
        heard = heard_sources(fit) if self._requested else len(taps)
        residue = (fit if len(taps) > 1 else fit.with_further_output()).last_share if heard == 1 else 0.0
        active = ActiveSources(identities + silent, heard, residue)
        return replace(
            memory,
            filters=fit.filters,
            moments=moments if joins else fit.earlier,
            echo_moments=echo_moments if joins else kept_echo,
            identities=identities,
            microphones=microphones,
            ranks=ranks,
            input_power=max(_power(samples), memory.input_power),
            waiting=0 if joins else memory.waiting,
            is_provisional=is_provisional,
            least_windows=0 if joins or fit.earlier else min(fit.windows, self._windows(REWEIGHTED_S / 2)),
            refused_share=refused_share,
        ), self._outputs.model(taps, active, is_provisional)

    def _counted(self, fit: RoomFit, memory: RoomMemory, is_doubted: bool) -> Counted:
        if memory.filters is None:
            fit.start_cold(self._requested or 2)
        else:
            fit.use(memory.filters)
            is_cheap = fit.windows < self._windows(CHEAP_S)
            if (is_doubted or memory.is_provisional) and (fit.earlier or is_cheap):
                fit.iterate(UNSETTLED)
        fit.align()
        broadband = UNSETTLED / 2 if is_doubted or not fit.earlier else 0.0
        counted = Counted(fit, fit.iterate(broadband), memory.refused_share)
        most = self._channels if fit.earlier or fit.windows >= self._windows(COUNTED_S) else 2
        return counted if self._requested else recounted(counted, most)

    def _windows(self, seconds: float) -> int:
        return math.ceil(min(seconds, 1e9) * self.rate_hz / self._stft.hop)


def _power(samples: np.ndarray) -> float:
    """Of the first differences, which an offset and rumble hardly touch."""
    steps = np.nan_to_num(np.diff(samples[:, 0]))
    return float(steps @ steps) / max(len(steps), 1)


def _is_clipping(samples: np.ndarray) -> bool:
    clipped = clipped_samples(samples[None], CLIPPING_TOLERANCE)[0].T
    return bool((clipped[:, 1:] & clipped[:, :-1]).mean(axis=1).max() > CLIPPED)
