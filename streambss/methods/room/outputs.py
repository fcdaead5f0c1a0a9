"""From a fit to what is published: each source's FIR filters, and its identity."""

from itertools import count

import numpy as np
from scipy.fft import next_fast_len, rfft
from scipy.optimize import linear_sum_assignment

from streambss.methods.common.active_sources import ActiveSources
from streambss.methods.common.learner import Context
from streambss.methods.room.echoes import EchoMoments, with_echoes
from streambss.methods.room.model import RoomModel
from streambss.methods.room.stft import Stft

FILTER_S = 0.512  # the filters' past, their look-ahead and one hop
# The filters' look-ahead and how often they are applied, by whether the echo is kept. A row waits for both.
AHEAD_AND_HOP_S = {False: (0.08, 0.02), True: (0.156, 0.04)}
LOUDER = 1.5  # a source changes its microphone only for one with this many times the power
COMPARED_S = 2.0  # of the newest sound, to match new outputs to old ones


class Outputs:
    def __init__(self, stft: Stft, as_heard_at: int | None) -> None:
        self._stft, self._as_heard_at = stft, as_heard_at
        self.length = 2 * next_fast_len(round(FILTER_S * stft.rate_hz / 2), real=True)
        ahead, hop = (int(seconds * stft.rate_hz) for seconds in AHEAD_AND_HOP_S[as_heard_at is not None])
        self.context = Context((self.length - 1) // hop * hop - ahead, ahead, hop)  # whole partitions

    def passing(self, sources: int) -> RoomModel:
        """The first microphones as they are."""
        return self.model(self._impulses()[:sources], ActiveSources(tuple(range(sources))))

    def taps(self, filters: np.ndarray, gains: np.ndarray, microphones: tuple[int, ...]) -> np.ndarray:
        """(sources, microphones, length), from `RoomFit`'s `filters` and `gains`."""
        projected = np.array([own * gains[k, :, microphones[k], None] for k, own in enumerate(filters)])
        return self._tapered(self._stft.taps(projected, self.context.ahead, self.length))

    def as_heard(
        self, taps: np.ndarray, samples: np.ndarray, earlier: EchoMoments | None, decay: float
    ) -> tuple[np.ndarray, EchoMoments | None]:
        """The taps to publish, which keep the echo if that was asked for, and the moments behind them."""
        if self._as_heard_at is None:
            return taps, None
        if len(taps) == 1:
            return self._impulses()[[self._as_heard_at - 1]], None
        taps, moments = with_echoes(taps, samples, earlier, decay, self._as_heard_at - 1)
        return self._tapered(np.roll(taps, self.context.ahead, axis=2)), moments

    def model(self, taps: np.ndarray, active: ActiveSources, is_provisional: bool = True) -> RoomModel:
        """Identities beyond the `taps` are silent. The outputs are put in the order of their identities."""
        order, silent = np.argsort(active.identities), len(active.identities) - len(taps)
        filters = rfft(np.pad(taps, [(0, silent), (0, 0), (0, 0)])[order].astype(np.float32))
        active = ActiveSources(tuple(sorted(active.identities)), active.heard, active.residue)
        return RoomModel(active, filters, self.context.hop, is_provisional)

    def identities(
        self, taps: np.ndarray, old: RoomModel, samples: np.ndarray, settled: tuple[int, ...]
    ) -> tuple[int, ...]:
        """The first sources keep their `settled` identities, and a further one takes the first that is free.

        If none is settled, each takes the identity of the old output that held most of its sound.
        """
        kept = dict(enumerate(settled))
        if not settled:
            new = self.model(taps, ActiveSources(tuple(range(len(taps)))))
            # A newcomer may be all that the old outputs held lately, so then all the sound is compared.
            compared = (
                len(samples) if len(taps) > old.active.heard else round(COMPARED_S * self._stft.rate_hz)
            )
            newest = np.nan_to_num(samples[-self.length - compared :])
            pairs = linear_sum_assignment(np.abs(new(newest).T @ old(newest)), maximize=True)
            kept = {int(now): old.active.identities[was] for now, was in zip(*pairs, strict=True)}
        free = (identity for identity in count() if identity not in kept.values())
        return tuple(kept[k] if k in kept else next(free) for k in range(len(taps)))

    def _tapered(self, taps: np.ndarray) -> np.ndarray:
        """Cut to fit the context, and with no gain for a DC offset."""
        (_, ahead, hop), places = self.context, np.arange(self.length)
        behind = self.length - ahead - hop
        taps = taps * np.interp(
            places, [0, ahead // 8, ahead + behind * 3 // 4, ahead + behind], [0, 1, 1, 0]
        )
        triangle = np.interp(
            places, [0, ahead, 2 * ahead], [0, 1 / ahead, 0]
        )  # sums to 1; little above 12 Hz
        return taps - taps.sum(axis=2, keepdims=True) * triangle

    def _impulses(self) -> np.ndarray:
        return np.eye(self._stft.microphones)[..., None] * (np.arange(self.length) == self.context.ahead)


def microphone_ranks(levels: np.ndarray) -> tuple[int, ...]:
    """Each output's place when they are ordered by their nearest microphones, from `RoomFit.levels`.

    Each microphone's levels are taken relative to their geometric mean, which cancels its gain. A linear
    assignment then gives each output a microphone of its own, and does not depend on the outputs' loudness.
    """
    logs = np.log(levels + 1e-300)
    nearest = linear_sum_assignment(logs - logs.mean(axis=0), maximize=True)[1]
    return tuple(map(int, nearest.argsort().argsort()))


def loudest_microphones(levels: np.ndarray, before: tuple[int, ...]) -> tuple[int, ...]:
    """For each output, the microphone at which it is loudest."""
    levels = levels.copy()
    for own, microphone in zip(levels, before, strict=False):
        own[microphone] *= LOUDER
    return tuple(map(int, levels.argmax(axis=1)))
