"""Learn the machine from the talker's pauses, and take it out only while it drowns the talker."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from streambss.core.arrays import ArrayReader
from streambss.core.settings import Settings
from streambss.core.verdict import ReasonCode, Verdict, undecided
from streambss.methods.common.active_sources import ActiveSources
from streambss.methods.common.verdict import UNTESTED, SoundAssessment
from streambss.methods.room.one_microphone.activity import activity_of, usable_windows
from streambss.methods.room.one_microphone.machine import Machine
from streambss.methods.room.one_microphone.model import SPLIT, WHOLE, OneMicrophoneModel, context_of
from streambss.methods.room.one_microphone.moments import SPOKEN, MachineMemory
from streambss.methods.room.one_microphone.spectra import ShortTimeSpectra, powers_of

MEMORY_S = 5.0
FEWEST_WINDOWS = 100  # 0.8 s: of sound for a fit, and of speech for a split
# Limits to begin a split, and to keep it. With a more prominent talker, a recogniser copes as well with the
# noise as with the filter. With a greater misfit, the filter removes speech and leaves noise.
MOST_PROMINENCE = (0.9, 1.2)
MOST_MISFIT = (0.25, 0.32)


class OneMicrophoneLearner:
    fit_context = 0
    recent_s = 4.3
    waits_s = (0.5, 0.5)  # a fit is cheap, so every rebuild has one

    def __init__(self, settings: Settings) -> None:
        self.rate_hz, self._always_splits = settings.rate_hz, settings.sources is not None
        self._spectra = ShortTimeSpectra(settings.rate_hz)
        self._memory_windows = (settings.memory_s or MEMORY_S) * settings.rate_hz / self._spectra.step
        self.context = context_of(self._spectra)

    def start(self) -> tuple[MachineMemory, OneMicrophoneModel]:
        active = ActiveSources(SPLIT if self._always_splits else WHOLE)
        return MachineMemory.empty(self._spectra), OneMicrophoneModel(self._spectra, active)

    def assess(
        self, samples: np.ndarray, published: np.ndarray, model: OneMicrophoneModel, previous: SoundAssessment
    ) -> SoundAssessment:
        """Always `undecided`: both outputs are cut from the same bins, so independence cannot be tested."""
        if len(samples) and not np.nan_to_num(samples).any():
            return SoundAssessment.of(undecided(ReasonCode.NO_SIGNAL))
        if model.machine is None:
            is_early = previous.verdict == Verdict.LEARNING
            return UNTESTED if is_early else SoundAssessment.of(undecided(ReasonCode.TOO_LITTLE_SOUND))
        return SoundAssessment.of(
            undecided(ReasonCode.NOISE_FILTERED if model.is_split else ReasonCode.SOUND_UNTOUCHED)
        )

    def learn(
        self,
        memory: MachineMemory,
        model: OneMicrophoneModel,
        recent: np.ndarray,
        fresh: int,
        assessment: SoundAssessment,
    ) -> tuple[MachineMemory, OneMicrophoneModel]:
        grown = self._adding(memory, model, recent, fresh, self._memory_windows)
        return grown, model if grown is memory else self._fitted(grown, model)

    def learn_whole(
        self, memory: MachineMemory, model: OneMicrophoneModel, parts: Callable[[], Iterator[np.ndarray]]
    ) -> tuple[MachineMemory, OneMicrophoneModel]:
        """Reads the recording twice: to fit the machine, and then to measure its misfit."""
        fitted = model
        for _ in range(2):
            grown = memory
            for part in parts():
                grown = self._adding(grown, fitted, part, len(part), math.inf)
            fitted = model if grown is memory else self._fitted(grown, model)
        return grown, fitted

    def read_memory(self, saved: ArrayReader) -> MachineMemory:
        return MachineMemory.from_arrays(saved, self._spectra)

    def read_model(self, saved: ArrayReader) -> OneMicrophoneModel:
        return OneMicrophoneModel.from_arrays(saved, self._spectra)

    def _adding(
        self,
        memory: MachineMemory,
        model: OneMicrophoneModel,
        samples: np.ndarray,
        fresh: int,
        memory_windows: float,
    ) -> MachineMemory:
        """The older samples only help to tell speech from pauses. With too few, the result is `memory`."""
        spectra, usable = self._spectra, usable_windows(samples[:, 0], self._spectra)
        new = int(usable[max(len(usable) - fresh // spectra.step, 0) :].sum())
        if not new or usable.sum() < FEWEST_WINDOWS:
            return memory
        powers = powers_of(spectra.analyse(np.nan_to_num(samples[:, 0]))[usable])
        heard = activity_of(powers, spectra).newest(new)
        misfits = model.machine.misfit(heard, spectra) if model.machine else np.empty(0)
        return memory.adding(heard, misfits, memory_windows)

    def _fitted(self, memory: MachineMemory, model: OneMicrophoneModel) -> OneMicrophoneModel:
        if not memory.pauses.count:
            return model
        identities = SPLIT if self._always_splits or self._helps(memory, model.is_split) else WHOLE
        active = ActiveSources(identities, heard=len(identities))
        return OneMicrophoneModel(self._spectra, active, Machine.fit(memory))

    def _helps(self, memory: MachineMemory, is_split: bool) -> bool:
        """Whether a talker is drowned, by a machine whose model predicts pauses that it had not seen."""
        prominence, misfit = memory.prominence, memory.misfit
        is_known = (
            prominence.count >= min(FEWEST_WINDOWS, SPOKEN * self._memory_windows / 2) and misfit.count > 0
        )
        is_drowned = prominence.mean < MOST_PROMINENCE[is_split]
        return (is_split or is_known) and is_drowned and misfit.mean < MOST_MISFIT[is_split]
