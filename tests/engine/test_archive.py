import pickle
from pathlib import Path

import numpy as np
import pytest

from streambss import Profile, Separator, StreambssError
from streambss.synth.score import rank_score, sound_score
from support import scene

FORMAT_1 = Path(__file__).parents[1] / "data" / "format-1.npz"  # the first 25 s of scene("sensors", 90)


@pytest.mark.parametrize(
    ("name", "share"), [("voices", 0), ("voices", 0.1234), ("voices", 0.77), ("sensors", 0.6)]
)
def test_a_resumed_stream_is_the_same_to_the_bit(tmp_path, name, share):
    made = scene(name, 20)
    before, after = np.split(made.samples, [round(share * len(made.samples)) | 1 if share else 0])
    separator = Separator(rate_hz=made.rate_hz)
    separator.process(before)
    separator.save(tmp_path / "model")
    resumed = Separator.load(tmp_path / "model")
    np.testing.assert_equal(resumed.process(after), separator.process(after))
    assert (resumed.evidence, resumed.learnt_s) == (separator.evidence, separator.learnt_s)


def test_a_format_1_model_opens_whole_and_goes_on_learning():
    made, separator = scene("sensors", 90), Separator.load(FORMAT_1)
    assert (separator.learnt_s, separator.channels, len(separator.invariant_maps)) == (25, 8, 2)
    assert separator.evidence.rows > 1000
    mapped = separator.transform(made.samples)
    assert rank_score(mapped.sigma, made.truth(mapped.time_s)) > 0.99
    later = separator.process(made.samples[2500:])
    assert (later.time_s[0], later.verdict) == (25, "separable")


@pytest.mark.parametrize("mode", ["room", "waveform"])
def test_a_format_1_model_of_sounds_opens_and_goes_on_learning(mode):
    made, separator = scene("sounds-linear", 16), Separator.load(FORMAT_1.with_stem(f"format-1-{mode}"))
    assert (separator.mode, separator.samples_seen, separator.models_adopted > 0) == (mode, 16_500, True)
    separator.process(made.samples[33_000:96_000:2])
    assert sound_score(separator.transform(made.samples[::2]).sigma, made.waves[::2]) > 10


def test_a_format_1_profile_opens_whole():
    profile, made = Profile.load(FORMAT_1.with_stem("format-1-profile")), scene("sensors", 90)
    assert (profile.name, profile.coordinates, profile.row_rate_hz) == ("both", ("x", "y"), 100)
    np.testing.assert_allclose(profile.states, made.truth(np.arange(1100) / 100))
    np.testing.assert_allclose(profile.features, made.samples[:1100])


def test_saving_leaves_no_scraps_and_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    separator = Separator.load(FORMAT_1)
    separator.save(tmp_path / "model")
    old = (tmp_path / "model").read_bytes()

    def fill_the_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez_compressed", fill_the_disk)
    with pytest.raises(StreambssError, match="No space"):
        separator.save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_nothing_in_a_model_file_is_executed(tmp_path):
    trap = Trap(tmp_path / "sprung")
    (tmp_path / "pickled").write_bytes(pickle.dumps(trap))
    np.savez(tmp_path / "nested.npz", streambss_model_version=np.array(trap, object))
    for name in ("pickled", "nested.npz"):
        with pytest.raises(StreambssError, match="not a streambss model"):
            Separator.load(tmp_path / name)
    assert not trap.path.exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"streambss_model_version": 99}, "upgrade"),
        ({"learnt.model.sigma.weights": np.zeros((2, 3))}, "damaged"),
        ({"learnt.chart.views.0.axes.1": 5}, "damaged"),
        ({"learnt.model.sources.0": 2}, "damaged"),
        ({"learnt.chart.views.0.moments.sums": np.zeros((1, 28))}, "damaged"),
        ({"progress.rebuild_due": 0}, "damaged"),
    ],
)
def test_an_altered_model_is_refused(tmp_path, changes, cause):
    with np.load(FORMAT_1) as arrays:
        np.savez(tmp_path / "model.npz", **{**arrays, **changes})
    with pytest.raises(StreambssError, match=cause):
        Separator.load(tmp_path / "model.npz")


@pytest.mark.parametrize("kept", [0, 100, -100])
def test_a_truncated_model_is_refused(tmp_path, kept):
    (tmp_path / "model").write_bytes(FORMAT_1.read_bytes()[:kept])
    with pytest.raises(StreambssError, match="damaged"):
        Separator.load(tmp_path / "model")
