"""Keep the store of sample blocks up to date, and refit the map to it."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from streambss.core.arrays import ArrayReader
from streambss.core.errors import StreambssError
from streambss.core.settings import Settings
from streambss.core.verdict import Verdict
from streambss.methods.common.learner import Context
from streambss.methods.common.verdict import UNTESTED, SoundAssessment, assess
from streambss.methods.waveform.blocks import Blocks
from streambss.methods.waveform.high_pass import HighPass
from streambss.methods.waveform.high_pass_fit import fit_high_pass
from streambss.methods.waveform.map_fit import COLD_ROUNDS, WARM_ROUNDS, fit_maps
from streambss.methods.waveform.model import WaveformModel, model_of
from streambss.methods.waveform.store import MOST_BLOCKS, BlockStore
from streambss.methods.waveform.verdict import WaveformTest, added_wander

MEMORY_S = 600.0  # by default
FEWEST_BLOCKS = 16  # needed for a fit
# While `separable`, refit only if this share of the store is new, or a sample is louder than any fitted.
LEAST_NEW = 0.1
# A nonlinear map must beat the linear one by this many nats a sample, or it adds more error than it removes.
LEAST_GAIN = 0.06
# The gain needed once a linear map is `separable`. It is higher because merely warping a single source also
# gains a little.
STRICT_GAIN = 0.25
NEWEST_S = 3.2  # this much of the newest sound is fitted by itself, to check whether the mixing has changed


class WaveformLearner:
    """Its samples are the rows of a `DriftTracker`."""

    context = Context(behind=0, ahead=0, hop=1)
    fit_context = 0
    recent_s = 8.5
    waits_s = (5.5, 3.0)

    def __init__(self, settings: Settings, channels: int) -> None:
        if channels not in MOST_BLOCKS:
            raise StreambssError(
                f"waveform mode takes up to {max(MOST_BLOCKS)} channels, not {channels}; "
                "choose one for each source with --columns"
            )
        self.rate_hz, self._channels = settings.rate_hz, channels
        self._requested = len(settings.sources) if settings.sources else None
        self._memory_samples = (settings.memory_s or MEMORY_S) * settings.rate_hz

    def start(self) -> tuple[BlockStore, WaveformModel]:
        return BlockStore.empty(self._channels, self.rate_hz), WaveformModel.passing(
            self._channels, self._requested or self._channels
        )

    def assess(
        self, samples: np.ndarray, published: np.ndarray, model: WaveformModel, previous: SoundAssessment
    ) -> SoundAssessment:
        inputs = samples[:, : self._channels]
        wander = np.zeros(1) if model.is_linear else added_wander(inputs, published, self.rate_hz)
        return assess(inputs, published, model.active, WaveformTest(self.rate_hz, wander), previous)

    def learn(
        self,
        memory: BlockStore,
        model: WaveformModel,
        recent: np.ndarray,
        fresh: int,
        assessment: SoundAssessment,
    ) -> tuple[BlockStore, WaveformModel]:
        blocks, is_unproven = (
            Blocks.of(recent[-fresh:], self.rate_hz),
            assessment.verdict != Verdict.SEPARABLE,
        )
        store = memory.joined(blocks, math.exp(-fresh / self._memory_samples), model.high_pass, model.outputs)
        new_blocks = 0 if store is memory else np.count_nonzero(store.recency == 1)
        if not new_blocks or (
            new_blocks < LEAST_NEW * len(store.recency) and not is_unproven and model.covers(blocks)
        ):
            return memory, model
        least_gain = LEAST_GAIN if is_unproven or not model.is_linear else STRICT_GAIN
        refitted = self._refit(store, model, WARM_ROUNDS, warm=model.active.heard > 0, least_gain=least_gain)
        newest = recent[-round(NEWEST_S * self.rate_hz) :]
        if (
            is_unproven
            and len(memory.blocks) == MOST_BLOCKS[self._channels]
            and not self._separates(refitted, newest)
        ):
            # The mixing may have changed. If the newest sound separates by itself, drop the older blocks.
            newest_store = self.start()[0].joined(
                Blocks.of(newest, self.rate_hz), 1, model.high_pass, model.outputs
            )
            afresh = self._refit(newest_store, model, COLD_ROUNDS, warm=False)
            if afresh.active.heard >= model.active.heard and self._separates(afresh, newest):
                return newest_store, afresh
        return store, refitted

    def learn_whole(
        self, memory: BlockStore, model: WaveformModel, parts: Callable[[], Iterator[np.ndarray]]
    ) -> tuple[BlockStore, WaveformModel]:
        store = memory
        # With no map yet, an extra pass fits one, to guide the choice of blocks and start the final fit.
        for _ in range(1 if model.active.heard else 2):
            store = memory
            for part in parts():
                store = store.joined(Blocks.of(part, self.rate_hz), 1, model.high_pass, model.outputs)
            model = self._refit(store, model, 2 * COLD_ROUNDS, warm=model.active.heard > 0)
        return store, model

    def read_memory(self, saved: ArrayReader) -> BlockStore:
        return BlockStore.from_arrays(saved, self._channels, self.rate_hz)

    def read_model(self, saved: ArrayReader) -> WaveformModel:
        return WaveformModel.from_arrays(saved, self._channels)

    def _refit(
        self, store: BlockStore, model: WaveformModel, rounds: int, warm: bool, least_gain: float = LEAST_GAIN
    ) -> WaveformModel:
        if len(store.blocks) < FEWEST_BLOCKS:
            return model
        high_pass = model.high_pass
        maps = fit_maps(store.blocks.before(high_pass), model.outputs if warm else None, rounds)
        if maps.best(least_gain) is maps.linear.map:
            # A matrix separates filtered sounds just as well, and undoing the filter would only add drift.
            if high_pass.order:
                high_pass, maps = HighPass.none(self._channels), fit_maps(store.blocks.samples, None, rounds)
        elif len(store.blocks) == MOST_BLOCKS[self._channels]:  # by then the drift has begun to settle
            high_pass, maps = fit_high_pass(store.blocks, high_pass, maps, 2 * rounds)
        return model_of(high_pass, maps.best(least_gain), store.blocks, model, self._requested)

    def _separates(self, model: WaveformModel, samples: np.ndarray) -> bool:
        rows = model(samples).astype(np.float32)
        return self.assess(samples, rows, model, UNTESTED).verdict == Verdict.SEPARABLE
