"""Stream a scene through a separator, and keep what it published."""

from dataclasses import dataclass

import numpy as np

from streambss.engine.separator import Separator
from streambss.separation.verdict import Verdict
from streambss.synth.scenes import Scene
from streambss.synth.score import rank_score

BLOCK_S = 0.1


@dataclass(frozen=True)
class Trial:
    time_s: np.ndarray
    sigma: np.ndarray
    truth: np.ndarray  # at the same instants
    verdicts: list[tuple[float, Verdict]]  # each change, and when it came

    def between(self, start_s: float, end_s: float) -> slice:
        return slice(*np.searchsorted(self.time_s, [start_s, end_s]))

    def score(self, start_s: float, end_s: float) -> float:
        rows = self.between(start_s, end_s)
        return rank_score(self.sigma[rows], self.truth[rows])


def run_trial(scene: Scene, separator: Separator) -> Trial:
    size = round(BLOCK_S * scene.rate_hz)
    chunks, verdicts = [], [(0.0, separator.verdict)]
    for start in range(0, len(scene.samples), size):
        chunks.append(separator.process(scene.samples[start : start + size]))
        if separator.verdict != verdicts[-1][1]:
            verdicts.append(((start + size) / scene.rate_hz, separator.verdict))
    time_s = np.concatenate([chunk.time_s for chunk in chunks])
    return Trial(time_s, np.concatenate([chunk.sigma for chunk in chunks]), scene.truth(time_s), verdicts)
