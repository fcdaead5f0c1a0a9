"""A further method needs one row in the table of modes, and nothing else."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from streambss import Separator, StreambssError, Trajectory, Verdict
from streambss.core.contract import Cadence, Method, MethodStatus, Rebuild
from streambss.core.verdict import TOO_EARLY
from streambss.engine.modes import MODES, Mode
from streambss.io.sinks.pcm import Pcm
from streambss.viz.report import page, pictures_of
from support import joined


class MeanRemover(Method):
    """Each channel, less the mean that it had at the last rebuild."""

    def __init__(self, settings, channels):
        super().__init__(settings, channels)
        self.row_rate_hz, self.cadence = settings.rate_hz, Cadence(1, 100, 100, 100, 0)
        self.total, self.mean, self.count, self.models = np.zeros(channels), np.zeros(channels), 0, 0

    def status(self):
        return MethodStatus(dict.fromkeys(range(self.channels), 1), TOO_EARLY, self.models, 0.0)

    def process(self, samples, frozen):
        self.total, self.count = self.total + samples.sum(axis=0), self.count + len(samples)
        return np.arange(self.count - len(samples), self.count) / self.row_rate_hz, samples - self.mean

    def transform(self, blocks):
        samples = np.vstack(list(blocks))
        yield np.arange(len(samples)) / self.row_rate_hz, samples - self.mean

    def fit_whole(self, blocks, frozen):
        samples = np.vstack(list(blocks))
        self.adopt(samples.mean(axis=0))
        return self.transform([samples])

    def rebuild(self, frozen):
        return Rebuild(partial(np.divide, self.total, self.count), self.adopt)

    def adopt(self, mean):
        self.mean, self.models = mean, self.models + 1

    def restart(self):
        self.total, self.count = 0 * self.total, 0

    def to_arrays(self):
        return {"total": self.total, "mean": self.mean, "count": self.count, "models": self.models}

    @classmethod
    def from_arrays(cls, saved, settings, channels):
        method = cls(settings, channels)
        method.total, method.mean = saved.array("total", channels), saved.array("mean", channels)
        method.count, method.models = saved.integer("count"), saved.integer("models")
        return method


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setitem(MODES, "toy", Mode(f"{__name__}:MeanRemover", takes_sound=True, gives_sound=True))
    return Separator(rate_hz=16_000, mode="toy")


PCM = np.random.default_rng(0).integers(4000, 12_000, (400, 2), np.int16)


def test_a_new_method_gets_scaled_pcm_rebuilds_names_and_saving(toy, tmp_path):
    first = toy.process(PCM[:250])
    np.testing.assert_equal(first.sigma[:100], PCM[:100] / 2**15)
    np.testing.assert_allclose(first.sigma[200:], (PCM[200:250] - PCM[:200].mean(axis=0)) / 2**15)
    assert (first.names, first.model, first.verdict) == (("A", "B"), 2, Verdict.LEARNING)
    toy.save(tmp_path / "model")
    np.testing.assert_equal(Separator.load(tmp_path / "model").process(PCM[250:]), toy.process(PCM[250:]))


def test_its_output_counts_as_sound_and_what_it_lacks_is_absent(toy):
    assert np.abs(joined(toy.process_whole(PCM))[1].mean(axis=0)).max() < 1e-12
    assert (toy.invariant_maps, toy.linear_sources(), list(pictures_of(toy))) == ((), None, [])
    assert "toy" in page("model", toy, [])
    message = Trajectory("", 0, "A", 0, 16_000, np.full((1, 1), 0.5), ("A1",), "toy", 0, "")
    assert np.frombuffer(b"".join(Pcm(message).of(message)), "<i2").tolist() == [16_384]
    with pytest.raises(StreambssError, match="toy mode gives sound"):
        toy.use_profiles(Path(__file__).parents[1] / "data" / "format-2-profile.npz")
