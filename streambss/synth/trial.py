"""Stream a scene through a separator, and keep what it published."""

from dataclasses import dataclass

import numpy as np

from streambss.core.verdict import Verdict
from streambss.engine.separator import Separator
from streambss.synth.scenes import Scene
from streambss.synth.score import source_score

BLOCK_S = 0.1


@dataclass(frozen=True)
class Trial:
    """The rows since the sources last changed."""

    time_s: np.ndarray
    sigma: np.ndarray
    sources: tuple[int, ...]
    truth: np.ndarray  # at the same instants
    true_sources: tuple[int, ...]
    verdicts: list[tuple[float, Verdict]]  # each change over the whole stream, and when it came

    def between(self, start_s: float, end_s: float) -> slice:
        return slice(*np.searchsorted(self.time_s, [start_s, end_s]))

    def score(self, start_s: float, end_s: float) -> float:
        """The `source_score` of that interval, or 0 if the final sources were found only after `start_s`."""
        if not len(self.time_s) or self.time_s[0] > start_s + BLOCK_S:
            return 0.0
        rows = self.between(start_s, end_s)
        return source_score(self.sigma[rows], self.sources, self.truth[rows], self.true_sources)


def run_trial(scene: Scene, separator: Separator) -> Trial:
    size = max(1, round(BLOCK_S * scene.rate_hz))
    chunks, verdicts = [], [(0.0, separator.verdict)]
    for start in range(0, len(scene.samples), size):
        chunks.append(separator.process(scene.samples[start : start + size]))
        if separator.verdict != verdicts[-1][1]:
            verdicts.append(((start + size) / scene.rate_hz, separator.verdict))
    chunks = [chunk for chunk in [*chunks, separator.flush()] if chunk.names == separator.names]
    time_s, sigma = np.concatenate([c.time_s for c in chunks]), np.concatenate([c.sigma for c in chunks])
    return Trial(time_s, sigma, separator.sources, scene.truth(time_s), scene.sources, verdicts)
