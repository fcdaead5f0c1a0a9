"""What both sound modes promise."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streambss import Separator, StreambssError
from support import during, joined, listened, scene, score_db

SCENES = {"room": "sounds-room", "waveform": "sounds-saturated"}
both_modes = pytest.mark.parametrize("mode", SCENES)


def mixture(mode, seconds=30):
    return scene(SCENES[mode], 30).samples[during(0, seconds)]


@pytest.mark.parametrize(
    ("rate_hz", "channels", "mode"), [(16_000, 1, "spectral"), (16_000, 2, "room"), (100, 2, "sensors")]
)
def test_the_default_mode_follows_the_input_also_after_saving(tmp_path, rate_hz, channels, mode):
    Separator(rate_hz=rate_hz).save(tmp_path / "model")
    separator = Separator.load(tmp_path / "model")
    separator.process(np.zeros((10, channels)))
    assert separator.mode == mode


@both_modes
def test_the_blocks_change_no_bit_and_a_saved_model_holds_no_sound_but_goes_on(tmp_path, mode):
    made, whole, cut = scene(SCENES[mode], 30), *(Separator(rate_hz=16_000, mode=mode) for _ in range(2))
    samples = mixture(mode, 9)
    chunks = [*map(cut.process, np.split(samples, [1, 2, 777, 20_001, 70_003])), cut.flush()]
    expected = joined([whole.process(samples), whole.flush()])
    np.testing.assert_equal(joined(chunks), expected)
    assert (cut.evidence, len(expected[0])) == (whole.evidence, len(samples))

    cut.save(tmp_path / "model")
    with np.load(tmp_path / "model") as arrays:
        saved = b"".join(array.tobytes() for array in arrays.values())
    for sound in samples, expected[1]:  # `waveform` keeps blocks of 32 ms, out of order
        tenths = sound.astype(np.float32)[6400:].reshape(-1, 1600, 2)
        assert not any(tenth.tobytes() in saved for tenth in tenths)
    resumed = Separator.load(tmp_path / "model")
    assert (resumed.evidence, resumed.verdict) == (cut.evidence, cut.verdict)
    time_s, sigma = joined([resumed.process(made.samples[during(9, 14)]), resumed.flush()])
    assert (time_s[0], resumed.learnt_s) == (9, pytest.approx(14, abs=0.01))
    assert score_db(sigma[during(0.5, 4.8)], made, during(9.5, 13.8), mode) > 12


@both_modes
def test_the_input_passes_through_until_there_is_a_model_and_pcm_is_scaled(mode):
    pcm = np.rint(mixture(mode, 0.9) * 2**15).astype(np.int16)
    sounds, _ = listened(Separator(rate_hz=16_000, mode=mode), pcm)
    np.testing.assert_allclose(sounds, pcm / 2**15, atol=1e-5)


@both_modes
def test_a_whole_recording_comes_apart_from_its_first_sample_and_its_map_can_be_frozen(mode):
    made, separator = scene(SCENES[mode], 30), Separator(rate_hz=16_000, mode=mode)
    time_s, sigma = joined(separator.process_whole(mixture(mode)))
    assert (len(time_s), separator.verdict) == (480_000, "separable")
    assert score_db(sigma[during(0, 5)], made, during(0, 5), mode) > 12

    later = made.samples[during(20)]
    expected = separator.transform(later).sigma
    separator.restart()
    separator.frozen = True
    sounds, verdicts = listened(separator, later)
    assert_array_equal(sounds, expected)
    assert (verdicts[0], verdicts[-1]) == ("learning", "separable")


@both_modes
def test_a_gap_leaves_no_rows_and_harms_nothing(mode):
    made, samples, separator = (
        scene(SCENES[mode], 30),
        mixture(mode, 14).copy(),
        Separator(rate_hz=16_000, mode=mode),
    )
    samples[during(5, 5.5)], samples[100_000, 1] = np.nan, np.inf
    time_s, sigma = joined([separator.process(samples), separator.flush()])
    assert (separator.skipped_samples, len(time_s), np.isfinite(sigma).all()) == (8001, 224_000 - 8001, True)
    assert score_db(sigma[-64_000:], made, during(10, 14), mode) > 10


FAULTS = {
    "silence": (lambda x: 0 * x, "undecided", "all zero"),
    "dead channel": (lambda x: x * [1, 0], "undecided", "channel 2 is silent"),
    "one channel twice": (lambda x: x[:, :1] * [1, 0.5], "inseparable", "room mode can work on one"),
    "hiss": (lambda x: np.random.default_rng(0).normal(0, 0.1, x.shape), None, ""),
}


@both_modes
@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_input_gives_finite_sound_and_an_honest_verdict(mode, fault):
    spoil, verdict, words = FAULTS[fault]
    if mode == "room" and fault in ("dead channel", "one channel twice"):  # it goes on with the other channel
        verdict, words = "undecided", "A is the sound untouched"
    separator = Separator(rate_hz=16_000, mode=mode)
    sounds, verdicts = listened(separator, spoil(mixture(mode, 7)))
    assert (np.abs(sounds) <= 1).all()
    assert "separable" not in verdicts
    assert (verdict or separator.verdict, True) == (separator.verdict, words in separator.reason)


@pytest.mark.parametrize(
    ("options", "channels", "cause"),
    [
        ({"mode": "waveform"}, 1, "for one, use room mode"),
        ({"mode": "room", "sources": (1, 1, 1)}, 1, "up to 2 sounds"),
        ({"mode": "room"}, 9, "up to 8"),
        ({"mode": "waveform"}, 5, "up to 4"),
        ({"mode": "waveform", "rate_hz": 100}, 2, "sensors mode"),
        ({"sources": (1, 1, 1)}, 2, "up to 2 sounds"),
        ({"sources": (2, 1)}, 4, "one dimension"),
        ({"route": "invariants"}, 2, "spectral or sensors"),
    ],
)
def test_what_a_sound_mode_cannot_do_is_named(options, channels, cause):
    with pytest.raises(StreambssError, match=cause):
        Separator(**{"rate_hz": 16_000, **options}).process(np.zeros((10, channels)))


@pytest.mark.parametrize(
    ("mode", "key"),
    [("room", "stream.method.model.filters"), ("waveform", "stream.method.model.outputs.weights")],
)
def test_an_altered_model_is_refused(tmp_path, mode, key):
    separator = Separator(rate_hz=16_000, mode=mode)
    separator.process(mixture(mode, 0.1))
    separator.save(tmp_path / "model")
    with np.load(tmp_path / "model") as arrays:
        np.savez(tmp_path / "altered.npz", **{**arrays, key: arrays[key][:, :1]})
    with pytest.raises(StreambssError, match="damaged"):
        Separator.load(tmp_path / "altered.npz")
