import pickle
from pathlib import Path

import numpy as np
import pytest

from streambss import Profile, Separator, StreambssError
from streambss.core.verdict import Reason, ReasonCode
from streambss.engine.modes import MODES
from streambss.engine.storage import archive
from streambss.engine.storage.migrations.format_1 import _REASON_SENTENCES, _code_of
from streambss.engine.wording import explain
from streambss.methods.states.format_1 import _relabelled, _Relabelling
from streambss.methods.states.moments.local import LocalMoments
from streambss.synth.score import rank_score, sound_score
from support import scene

DATA = Path(__file__).parents[1] / "data"
FORMAT_1 = DATA / "format-1.npz"  # the first 25 s of scene("sensors", 90)
MODELS = ["", "-spectral", "-room", "-waveform"]


def probe(kind):
    if kind == "-spectral":  # that model has a matched profile, and has undone a fall of gain
        return 0.2 * scene("voices", 60).samples[-32_000:]
    return (
        scene("sounds-linear", 16).samples[40_000:42_000:2] if kind else scene("sensors", 90).samples[-200:]
    )


def arrays_of(path):
    with np.load(path) as arrays:
        return dict(arrays)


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


@pytest.mark.parametrize("kind", ["", "-spectral"])
def test_a_format_1_model_keeps_its_cells_and_gains_the_moments_of_its_store(kind):
    old, fitted = (
        arrays_of(DATA / f"format-1{kind}.npz"),
        Separator.load(DATA / f"format-1{kind}.npz").method.fitted,
    )
    counts, features = fitted.chart.views[0].moments.weights, fitted.store.features().values
    np.testing.assert_allclose(
        np.sort(counts), np.sort(old["learnt.chart.views.0.moments.sums"][:, 0]), rtol=0.01
    )
    assert fitted.chart.moments.count > 0.9 * len(features)
    for own in fitted.chart.coordinates, fitted.chart.sigma:
        assert (np.diag(np.corrcoef(own(features).T, fitted.sigma(features).T), 2) > 0.97).all()


@pytest.mark.parametrize(("axes", "signs"), [([1, 0], [1, -1]), ([1, 2, 0], [-1, 1, -1])])
def test_relabelled_cells_are_those_of_the_relabelled_motion(axes, signs):
    def cells_of(points):
        cells = LocalMoments.covering(points, 3)
        cells.update(points[:-1].copy(), points[1:].copy())
        return cells

    points = np.random.default_rng(0).exponential(size=(3000, len(axes)))
    found = _relabelled(cells_of(points), _Relabelling(axes, np.array(signs)))
    for key, expected in cells_of(points[:, axes] * signs).to_arrays().items():
        np.testing.assert_allclose(found.to_arrays()[key], expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("mode", ["room", "waveform"])
def test_a_format_1_model_of_sounds_opens_and_goes_on_learning(mode):
    made, separator = scene("sounds-linear", 16), Separator.load(FORMAT_1.with_stem(f"format-1-{mode}"))
    assert (separator.mode, separator.samples_seen, separator.models_adopted > 0) == (mode, 16_500, True)
    assert separator.settings.as_heard_at == (1 if mode == "room" else None)
    separator.process(made.samples[33_000:160_000:2])
    assert sound_score(separator.transform(made.samples[::2]).sigma, made.waves[::2]) > 10


@pytest.mark.parametrize("kind", MODELS)
def test_a_format_1_model_gives_the_sigma_that_it_gave_also_when_saved_again(tmp_path, kind):
    expected = arrays_of(DATA / "format-1-sigma.npz")[f"format-1{kind}"]
    separator = Separator.load(DATA / f"format-1{kind}.npz")
    separator.save(tmp_path / "model")
    for opened in separator, Separator.load(tmp_path / "model"):
        np.testing.assert_allclose(opened.transform(probe(kind)).sigma, expected, atol=1e-4)


def test_a_format_1_model_keeps_its_reason_and_its_profile():
    old, separator = arrays_of(DATA / "format-1-spectral.npz"), Separator.load(DATA / "format-1-spectral.npz")
    assert separator.reason == old["learnt.assessment.reason"]
    assert separator.calibrations["low"][:2] == ("matched", old["learnt.matches.0.reason"])


@pytest.mark.parametrize("code", list(ReasonCode)[: list(ReasonCode).index("duplicate_channels") + 1])
def test_each_reason_has_words_that_the_migration_reads_back(code):
    """Each sentence of format 1 still begins as it did, so today's words can stand in for them.

    New codes go at the end of `ReasonCode`, after those that format 1 had.
    """
    figures = dict.fromkeys(
        ["sources", "dimensions", "heard", "channel", "hidden", "unexplained", "unvisited"], 2
    )
    figures |= {"crosstalk": 0.1} if code == "newly_dependent" else {}
    assert _code_of(explain(Reason(code, figures), MODES["room"]), _REASON_SENTENCES)[0] == code


@pytest.mark.parametrize("kind", ["", "-room", "-waveform"])
def test_a_format_2_model_opens_and_gives_the_sigma_that_it_gave(kind):
    separator, samples = Separator.load(DATA / f"format-2{kind}.npz"), probe(kind)
    assert separator.left_out_channels == {samples.shape[1]: ("duplicate", 0)}
    expected = arrays_of(DATA / "format-2-sigma.npz")[f"format-2{kind}"]
    np.testing.assert_allclose(separator.transform(np.c_[samples, samples[:, 0]]).sigma, expected, atol=1e-4)


@pytest.mark.parametrize(("kind", "name"), [("linear", "signals-waves"), ("bent", "signals-compressed")])
def test_a_format_2_model_of_a_linear_or_a_bent_map_opens_and_goes_on_learning(kind, name):
    separator, samples = Separator.load(DATA / f"format-2-{kind}.npz"), scene(name, 20).samples
    expected = arrays_of(DATA / "format-2-sigma.npz")[f"format-2-{kind}"]
    np.testing.assert_allclose(separator.transform(samples[-200:]).sigma, expected, atol=1e-4)
    models = separator.models_adopted
    assert separator.method.sensors.is_linear == (kind == "linear")
    assert separator.process(samples).model > models


def test_a_format_2_model_of_a_layered_map_opens_and_gives_the_sigma_that_it_gave():
    sigma = (
        Separator.load(DATA / "format-2-layered.npz")
        .transform(scene("signals-waves", 20).samples[-200:])
        .sigma
    )
    np.testing.assert_allclose(sigma, arrays_of(DATA / "format-2-sigma.npz")["format-2-layered"], rtol=1e-4)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_profile_opens_whole(version):
    profile, made = Profile.load(DATA / f"format-{version}-profile.npz"), scene("sensors", 90)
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
        ({"learnt.assessment.reason": "who knows"}, "damaged"),
        ({"learnt.surprise": 1}, "surprise' is no part of the format"),
    ],
)
def test_an_altered_model_is_refused(tmp_path, changes, cause):
    with np.load(FORMAT_1) as arrays:
        np.savez(tmp_path / "model.npz", **{**arrays, **changes})
    with pytest.raises(StreambssError, match=cause):
        Separator.load(tmp_path / "model.npz")


def test_a_format_1_model_with_renamed_keys_is_refused_and_does_not_lose_its_gain(tmp_path):
    arrays = arrays_of(DATA / "format-1-spectral.npz")
    assert abs(arrays["learnt.vigil.log_gain"]) > 1
    np.savez(
        tmp_path / "model.npz", **{key.replace("vigil", "watch"): value for key, value in arrays.items()}
    )
    with pytest.raises(StreambssError, match=r"damaged.*watch"):
        Separator.load(tmp_path / "model.npz")


@pytest.mark.parametrize("kind", MODELS)
def test_no_key_may_be_missing_or_have_another_shape(tmp_path, monkeypatch, kind):
    Separator.load(DATA / f"format-1{kind}.npz").save(tmp_path / "model")
    arrays = arrays_of(tmp_path / "model")
    for key, value in arrays.items():
        without = {other: kept for other, kept in arrays.items() if other != key}
        for altered in without, {**without, key: value[None]}:
            monkeypatch.setattr(archive, "_unzipped", lambda *_, altered=altered: altered)  # spares the files
            with pytest.raises(StreambssError, match="damaged"):
                Separator.load(tmp_path / "model")


def test_any_damaged_byte_of_the_zip_directory_is_refused_or_harmless(tmp_path):
    whole, expected = (
        (DATA / "format-2-profile.npz").read_bytes(),
        Profile.load(DATA / "format-2-profile.npz"),
    )
    refused = 0
    for place in range(whole.index(b"PK\x01\x02"), len(whole)):
        (tmp_path / "profile").write_bytes(whole[:place] + bytes([whole[place] ^ 0x81]) + whole[place + 1 :])
        try:
            np.testing.assert_equal(Profile.load(tmp_path / "profile").to_arrays(), expected.to_arrays())
        except StreambssError as error:
            refused += 1
            assert "damaged" in str(error)  # noqa: PT017 (either outcome will do)
    assert refused > 200


@pytest.mark.parametrize("kept", [0, 100, -100])
def test_a_truncated_model_is_refused(tmp_path, kept):
    (tmp_path / "model").write_bytes(FORMAT_1.read_bytes()[:kept])
    with pytest.raises(StreambssError, match="damaged"):
        Separator.load(tmp_path / "model")
