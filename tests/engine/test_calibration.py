from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streambss import Profile, Separator, StreambssError, calibrate
from streambss.core.numerics.linear import standardised
from streambss.methods.states.calibration.motion import Motion, SourceMoments
from streambss.methods.states.moments.cross import cross_moments
from streambss.methods.states.moments.motion import paths_of
from streambss.methods.states.moments.motion_scales import MotionScales
from streambss.synth.motion import chase, orbit, sawtooth, unrelated
from streambss.synth.references import among_sensors, among_voices
from support import joined, states, unbroken


def profile_of(take, name="it", warp=lambda states: states, **changes):
    time_s = np.arange(round(100 * len(take.samples) / take.rate_hz)) / 100
    given = {"rate_hz": take.rate_hz, "time_s": time_s, "states": warp(take.truth(time_s)), "name": name}
    return calibrate(take.samples, **(given | changes))


@cache
def voices(*cast):
    return among_voices(*cast, np.random.default_rng(0), 120, 120)


@cache
def sensors(*cast):
    return among_sensors(*cast, np.random.default_rng(0), 300, 300)


def error_with(mixture, *profiles, warp=lambda states: states):
    """The separator, and the first profile's RMS error over the first source's range, if it matched."""
    separator = Separator(rate_hz=mixture.rate_hz, profiles=profiles)
    chunks = list(separator.process_whole(mixture.samples))
    time_s, sigma = joined(chunks)
    own = [k for k, column in enumerate(separator.columns) if column.startswith(f"{profiles[0].name}.")]
    true = warp(mixture.truth(time_s)[:, : len(own)])
    errors = np.sqrt(np.mean((sigma[:, own] - true) ** 2, axis=0)) / np.ptp(true, axis=0)
    return separator, max(errors, default=None)


@pytest.mark.parametrize("warp", [np.negative, lambda states: 200 * 4**states], ids=["mirrored", "in hertz"])
def test_a_voices_spectrum_tells_it_from_its_mirror_image_and_from_a_voice_that_moves_alike(warp):
    mixture, take = voices(unrelated, unrelated, 0, unrelated)
    separator, error = error_with(mixture, profile_of(take, warp=warp), warp=warp)
    assert (error < 0.03, separator.calibrations["it"].status) == (True, "matched")


def test_a_mimic_is_known_by_its_motion_alone():
    mixture, take = voices(sawtooth, unrelated, 2, sawtooth)
    separator, error = error_with(mixture, profile_of(take))
    assert (error < 0.03, "alone moves" in separator.calibrations["it"].reason) == (True, True)


@pytest.mark.parametrize("cast", [(orbit, unrelated, True, orbit), (chase, unrelated, False, chase)])
@pytest.mark.long
def test_a_two_dimensional_source_is_calibrated(cast):
    mixture, take = sensors(*cast)
    separator, error = error_with(mixture, profile_of(take, coordinates=["x", "y"]))
    assert (error < 0.06, separator.layout["it"]) == (True, ("it.x", "it.y"))


@pytest.mark.parametrize(
    ("make", "cast", "status", "words"),
    [
        (voices, (unrelated, sawtooth, 2, unrelated), "ambiguous", "mirrored"),
        (voices, (sawtooth, sawtooth, 2, sawtooth), "ambiguous", "several sources"),
        (voices, (unrelated, unrelated, 2, sawtooth), "unmatched", "no source moves"),
        (sensors, (orbit, unrelated, False, orbit), "ambiguous", "turned"),
        (sensors, (unrelated, unrelated, False, orbit), "unmatched", "2 dimension"),
    ],
)
@pytest.mark.long
def test_without_an_answer_no_source_takes_the_name(make, cast, status, words):
    mixture, take = make(*cast)
    separator, _ = error_with(mixture, profile_of(take))
    found = separator.calibrations["it"]
    assert (found.status, words in found.reason, separator.names) == (status, True, ("A", "B"))


def test_two_profiles_do_not_share_a_source_and_letters_avoid_their_names():
    mixture, take = voices(unrelated, unrelated, 0, unrelated)
    separator, _ = error_with(mixture, profile_of(take, "A"), profile_of(take, "again"))
    assert [found.status for found in separator.calibrations.values()] == ["ambiguous"] * 2
    assert separator.names == ("B", "C")


def test_a_stream_takes_the_name_for_good_and_resumes_to_the_bit(tmp_path):
    mixture, take = voices(unrelated, unrelated, 0, unrelated)
    profile_of(take).save(tmp_path / "profile")
    Separator(rate_hz=16_000, profiles=tmp_path / "profile").save(tmp_path / "model")
    separator, blocks = Separator.load(tmp_path / "model"), np.split(mixture.samples[:480_000], 30)
    named = ["it" in chunk.names for chunk in map(separator.process, blocks[:24])]
    assert (named == sorted(named), named[-1]) == (True, True)
    separator.save(tmp_path / "model")
    resumed, rest = Separator.load(tmp_path / "model"), np.vstack(blocks[24:])
    np.testing.assert_equal(joined(map(resumed.process, blocks[24:])), joined([separator.process(rest)]))

    resumed.use_profiles([])
    assert resumed.names == ("A", "B")
    resumed.use_profiles([Profile.load(tmp_path / "profile")])
    assert resumed.names == separator.names


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "a/b"}, "slash"),
        ({"name": "a\nb"}, "printable"),
        ({"coordinates": ["x", "y"]}, "2 name"),
        ({"mode": "room"}, "for states"),
        ({"time_s": np.arange(12_000)[::-1]}, "must rise"),
        ({"time_s": 500 + np.arange(12_000) / 100}, "count their times"),
        ({"time_s": np.arange(12_000) / 2000}, "longer take"),
        ({"warp": np.ones_like}, "stands still"),
        ({"warp": np.flipud}, "do not follow"),
    ],
)
def test_a_bad_take_is_named(changes, cause):
    with pytest.raises(StreambssError, match=cause):
        profile_of(voices(unrelated, unrelated, 0, unrelated)[1], **changes)


def test_a_model_a_damaged_profile_and_a_newer_one_are_refused(tmp_path):
    profile_of(voices(unrelated, unrelated, 0, unrelated)[1]).save(tmp_path / "profile")
    Separator(rate_hz=100).save(tmp_path / "model")
    with np.load(tmp_path / "profile") as arrays:
        np.savez(tmp_path / "short.npz", **{**arrays, "features": arrays["features"][:9]})
        np.savez(tmp_path / "newer.npz", **{**arrays, "streambss_profile_version": 3})
    for name, cause in (
        ("model", "not a streambss profile"),
        ("short.npz", "damaged"),
        ("newer.npz", "upgrade"),
    ):
        with pytest.raises(StreambssError, match=cause):
            Profile.load(tmp_path / name)
    with pytest.raises(StreambssError, match="for states"):
        Separator(rate_hz=16_000, profiles=tmp_path / "profile").process(np.zeros((9, 2)))


@settings(max_examples=8)
@given(st.integers(0, 999), st.integers(1, 2))
def test_the_moments_jacobian_is_their_slope(seed, size):
    rng = np.random.default_rng(seed)
    units = rng.uniform(0.5, 2, (size, 2))
    source = SourceMoments(cross_moments(rng.normal(size=(size, 3, 900)), units, 1)[0].products, units, 900)
    weights, step = rng.normal(size=(4, size)) / 2, 0.01 * rng.normal(size=(4, size))
    residuals = Motion(source, rng.normal(size=(3, 900, 4)), 900, 3).residuals_near(weights)
    change = (residuals(weights + step)[0] - residuals(weights - step)[0]) / 2
    np.testing.assert_allclose(residuals(weights)[1] @ step.ravel(), change, atol=0.02 * abs(change).max())


def test_motion_agrees_with_its_own_running_moments_and_not_with_its_mirror_image():
    sigma = unbroken(standardised(states("sensors-sawtooth", 90)[:, :1]))
    paths, units = paths_of(sigma, 4), MotionScales.of(sigma, 4).units
    source = SourceMoments(cross_moments(paths, 1.05 * units, 4)[0].products, 1.05 * units, 2000)
    motion = Motion(source, paths.transpose(1, 2, 0), 2000, 5)
    same, mirrored = motion.agreement(np.ones((1, 1))), motion.agreement(-np.ones((1, 1)))
    assert same.distance < 0.01 < 1 < mirrored.distance
