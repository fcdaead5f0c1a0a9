"""Keep the store up to date, and refit the map to it."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from streambss.core.arrays import ArrayReader
from streambss.core.errors import StreambssError
from streambss.core.settings import Settings
from streambss.core.verdict import Verdict
from streambss.methods.common.learner import Context
from streambss.methods.common.verdict import SoundAssessment, SoundCriteria, assess
from streambss.methods.waveform.centres import fit_multiquadrics
from streambss.methods.waveform.likelihood import Likelihood
from streambss.methods.waveform.model import WaveformModel, model_of
from streambss.methods.waveform.multiquadrics import SampleMap
from streambss.methods.waveform.patches import Patches
from streambss.methods.waveform.store import MOST_BLOCKS, BlockStore, blocks_of

MEMORY_S = 600.0  # by default
FEWEST_BLOCKS = 16
FEW = 0.1  # of the store: so few new blocks are not worth a refit, unless one is louder than all
WORTH_BENDING = 0.06  # nats a sample: with less to gain, a bent map adds more error than it takes out
WORTH_RISKING = 0.25  # likewise, once a matrix has passed the test: warping one source also gains a little
LIVE_ROUNDS, COLD_ROUNDS = 2, 5
NEWEST_S = 3.2
MOST_CROSSTALK = 0.005


class WaveformLearner:
    context = Context(behind=0, ahead=0, hop=1)
    recent_s = 8.5
    waits_s = (5.5, 3.0)

    def __init__(self, settings: Settings, channels: int) -> None:
        if channels not in MOST_BLOCKS:
            raise StreambssError(
                f"waveform mode takes up to {max(MOST_BLOCKS)} channels, not {channels}; "
                "choose one for each source with --columns"
            )
        self._rate_hz, self._channels = settings.rate_hz, channels
        self.criteria = SoundCriteria(settings.rate_hz, MOST_CROSSTALK)
        self._requested = len(settings.sources) if settings.sources else None
        self._memory_samples = (settings.memory_s or MEMORY_S) * settings.rate_hz

    def start(self) -> tuple[BlockStore, WaveformModel]:
        return BlockStore.empty(self._channels), WaveformModel.passing(
            self._channels, self._requested or self._channels
        )

    def learn(
        self,
        memory: BlockStore,
        model: WaveformModel,
        recent: np.ndarray,
        fresh: int,
        assessment: SoundAssessment,
    ) -> tuple[BlockStore, WaveformModel]:
        blocks, doubted = blocks_of(recent[-fresh:], self._rate_hz), assessment.verdict != Verdict.SEPARABLE
        store = memory.joined(blocks, math.exp(-fresh / self._memory_samples), model.outputs)
        newcomers = 0 if store is memory else np.count_nonzero(store.recency == 1)
        if not newcomers or (newcomers < FEW * len(store.recency) and not doubted and model.covers(blocks)):
            return memory, model
        worth = WORTH_BENDING if doubted or model.outputs.basis.size > self._channels else WORTH_RISKING
        refitted = self._refit(store, model, LIVE_ROUNDS, warm=model.active.heard > 0, worth=worth)
        newest = recent[-round(NEWEST_S * self._rate_hz) :]
        if (
            doubted
            and len(memory.blocks) == MOST_BLOCKS[self._channels]
            and not self._separates(refitted, newest)
        ):
            # The mixing may have changed. If the newest sound can be separated by itself, the rest is stale.
            alone = self.start()[0].joined(blocks_of(newest, self._rate_hz), 1, model.outputs)
            afresh = self._refit(alone, model, COLD_ROUNDS, warm=False)
            if afresh.active.heard >= model.active.heard and self._separates(afresh, newest):
                return alone, afresh
        return store, refitted

    def learn_whole(
        self, memory: BlockStore, model: WaveformModel, parts: Callable[[], Iterator[np.ndarray]]
    ) -> tuple[BlockStore, WaveformModel]:
        store = memory
        for _ in range(1 if model.active.heard else 2):  # a first map, to choose the blocks and the layout by
            store = memory
            for part in parts():
                store = store.joined(blocks_of(part, self._rate_hz), 1, model.outputs)
            model = self._refit(store, model, 2 * COLD_ROUNDS, warm=model.active.heard > 0)
        return store, model

    def read_memory(self, saved: ArrayReader) -> BlockStore:
        return BlockStore.from_arrays(saved, self._channels)

    def read_model(self, saved: ArrayReader) -> WaveformModel:
        return WaveformModel.from_arrays(saved, self._channels)

    def _refit(
        self, store: BlockStore, model: WaveformModel, rounds: int, warm: bool, worth: float = WORTH_BENDING
    ) -> WaveformModel:
        if len(store.blocks) < FEWEST_BLOCKS:
            return model
        return model_of(
            _best_map(store, model.outputs if warm else None, rounds, worth), store, model, self._requested
        )

    def _separates(self, model: WaveformModel, samples: np.ndarray) -> bool:
        rows = model(samples).astype(np.float32)
        return assess(samples, rows, model.active, self.criteria).verdict == Verdict.SEPARABLE


def _best_map(store: BlockStore, start: SampleMap | None, rounds: int, worth: float) -> SampleMap:
    """Linear, unless a bent one is more likely by `worth`."""
    frame = store.frame()
    patches = Patches.of(frame.white(store.blocks))
    straight = Likelihood(patches.in_one_cell(), frame, np.zeros((frame.size, frame.size)))
    linear = straight.fit(straight.rotation(), COLD_ROUNDS)
    bent = Likelihood(
        patches, *fit_multiquadrics(frame, patches.points, patches.blocks.reshape(-1, frame.size))
    )
    fit = bent.fit(bent.nearest(start), rounds) if start and start.basis.size > frame.size else None
    if fit is None or fit.cost > linear.cost:  # the last map may fold where it had seen nothing
        fit = bent.fit(bent.nearest(linear.map), max(rounds, COLD_ROUNDS))
    return fit.map if fit.cost < linear.cost - worth else linear.map
