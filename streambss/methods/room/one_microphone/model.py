"""The map from one microphone to the talker and the machine, which always add up to the input."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays, optional
from streambss.methods.common.active_sources import ActiveSources
from streambss.methods.common.learner import Context
from streambss.methods.room.one_microphone.gain import talker_gain
from streambss.methods.room.one_microphone.machine import Machine
from streambss.methods.room.one_microphone.spectra import OVERLAP, REACH, ShortTimeSpectra, powers_of

LONGEST_DELAY_S = 0.1
WHOLE, SPLIT = (0,), (0, 1)  # the identities of the outputs


def context_of(spectra: ShortTimeSpectra) -> Context:
    """About 56 ms on either side, and the longest hop that the delay allows, for each call has a cost."""
    margin = (OVERLAP - 1 + REACH) * spectra.step
    return Context(
        margin, margin, (int(LONGEST_DELAY_S * spectra.rate_hz) - margin) // spectra.step * spectra.step
    )


@dataclass(frozen=True)
class OneMicrophoneModel:
    spectra: ShortTimeSpectra
    active: ActiveSources
    machine: Machine | None = None  # fitted also while the sound is left untouched

    @property
    def is_split(self) -> bool:
        return self.machine is not None and self.active.identities == SPLIT

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        margin = context_of(self.spectra).behind
        talker = heard = samples[margin:-margin, 0]
        if self.machine and self.is_split:
            windows = self.spectra.analyse(samples[:, 0])
            gain = talker_gain(powers_of(windows), self.machine, self.spectra)
            talker = self.spectra.synthesise(windows[REACH:-REACH] * gain)
        return np.column_stack([talker, heard - talker][: len(self.active.identities)]).astype(float)

    def to_arrays(self) -> Arrays:
        return {"active": self.active.to_arrays(), "machine": optional(self.machine)}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, spectra: ShortTimeSpectra) -> Self:
        active, machine = ActiveSources.from_arrays(saved.part("active")), saved.optional("machine")
        saved.require(active.identities in (WHOLE, SPLIT), "active.identities")
        return cls(spectra, active, Machine.from_arrays(machine, spectra) if machine else None)
