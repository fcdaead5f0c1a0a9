"""`waveform` mode as the engine sees it."""

import math

import numpy as np

from streambss.core.numerics.linear import regress
from streambss.core.results import LinearSources
from streambss.core.verdict import Verdict
from streambss.methods.common.sound_method import SoundMethod
from streambss.methods.waveform.integrals import DriftTracker
from streambss.methods.waveform.learner import WaveformLearner
from streambss.methods.waveform.model import WaveformModel
from streambss.methods.waveform.store import BlockStore


class WaveformMethod(SoundMethod[BlockStore, WaveformModel]):
    learner_type = WaveformLearner
    front_end_type = DriftTracker

    def linear_sources(self) -> LinearSources | None:
        """The unmixing matrix, if the map is linear. `leak` is the share of σ that no matrix explains."""
        if self.status().assessment.verdict != Verdict.SEPARABLE:
            return None
        blocks, high_pass, outputs = self.memory.blocks, self.model.high_pass, self.model.outputs
        samples = blocks.samples.reshape(-1, self.channels)
        sigma = outputs(blocks.before(high_pass).reshape(samples.shape))
        centred = samples - samples.mean(axis=0, dtype=float)
        leak = float((sigma - centred @ regress(centred, sigma)).var(axis=0).sum() / sigma.var(axis=0).sum())
        crosstalk = self.assessment.evidence.crosstalk if self.assessment.evidence else math.nan
        if not self.model.is_linear:
            return LinearSources(False, None, None, leak, crosstalk)
        unmixing = outputs.weights @ outputs.basis.to_white.T
        offset = outputs.basis.offset - np.linalg.pinv(unmixing) @ outputs.constants
        return LinearSources(True, unmixing[list(self.model.active.identities)], offset, leak, crosstalk)
