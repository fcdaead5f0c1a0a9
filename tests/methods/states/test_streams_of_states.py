"""Whole streams against their hidden truth."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from streambss import Separator
from streambss.methods.states.fit.selection import ModelSelector
from streambss.synth.mixing import sensor_array
from streambss.synth.score import rank_score
from streambss.synth.trial import run_trial
from support import RECORDINGS, joined, needs_recordings, scene, states, streamed


def trial_of(made, **settings):
    return run_trial(made, Separator(rate_hz=made.rate_hz, **settings))


def verdicts(trial):
    return [verdict for _, verdict in trial.verdicts]


@pytest.mark.parametrize("name", ["voices", "voices-sawtooth", "sensors", "sensors-sawtooth"])
def test_two_sources_come_apart_after_30_seconds(name):
    trial = trial_of(scene(name, 90))
    assert trial.score(30, 60) > 0.99
    assert verdicts(trial)[-1] == "separable"
    assert "inseparable" not in verdicts(trial)


def test_no_linear_map_does_as_well_even_given_the_truth():
    made = scene("sensors", 90)
    truth = made.truth(np.arange(9000) / 100)
    bent = np.c_[truth[:, 0] + np.sin(4 * truth[:, 1]), truth[:, 1] + 2 * (truth[:, 0] - 0.5) ** 2 / 9]
    design = np.c_[bent, np.ones(len(bent))]
    assert rank_score(design @ np.linalg.lstsq(design, truth)[0], truth) < 0.8
    assert trial_of(made._replace(samples=bent[:6000])).score(40, 60) > 0.99


@pytest.mark.parametrize(("rate_hz", "gain"), [(8000, 30_000), (44_100, 1e-5)])
def test_any_rate_and_level_will_do(rate_hz, gain):
    made = scene("voices", 40)
    samples = gain * resample_poly(made.samples, rate_hz // 100, 160)
    assert trial_of(made._replace(samples=samples, rate_hz=rate_hz)).score(30, 40) > 0.99


def test_sensors_may_have_any_units_and_some_may_be_dead():
    made = scene("sensors", 90)
    samples = np.c_[made.samples * np.logspace(-6, 6, 8) + 100, np.zeros(9000)]
    assert trial_of(made._replace(samples=samples)).score(60, 90) > 0.995


def test_spikes_and_gaps_do_not_poison_the_map():
    made, rng = scene("sensors", 90), np.random.default_rng(0)
    samples = made.samples.copy()
    samples[rng.integers(6000, size=15), rng.integers(8, size=15)] = 1e4
    samples[rng.random(9000) < 0.02] = np.nan
    assert trial_of(made._replace(samples=samples)).score(60, 90) > 0.995


def test_room_noise_before_and_between_the_sounds_is_passed_over():
    made, rng = scene("voices", 90), np.random.default_rng(0)
    first, second = np.split(made.samples, 2)
    samples = np.vstack([np.zeros((20 * 16_000, 1)), first, np.zeros((10 * 16_000, 1)), second])
    samples += 0.001 * rng.normal(size=samples.shape)
    trial = trial_of(made._replace(samples=samples, truth=lambda time_s: made.truth(time_s - 30)))
    assert trial.score(90, 120) > 0.995
    assert verdicts(trial)[-1] == "separable"


@pytest.mark.long
def test_three_sources_come_apart_when_asked_for():
    truth = np.c_[states("sensors", 100), states("sensors", 100, seed=1)[:, 0]]
    separator = Separator(rate_hz=100, sources=[1, 1, 1])
    chunk = separator.process(sensor_array(np.random.default_rng(0), truth, channels=12))
    assert chunk.names == ("A", "B", "C")
    assert rank_score(chunk.sigma[-3000:], truth[-3000:]) > 0.98


@pytest.mark.long
def test_each_source_keeps_its_name_direction_and_scale():
    made, separator = scene("voices", 150), Separator(rate_hz=16_000)
    probe, maps = made.samples[: 10 * 16_000], {}
    for second, block in enumerate(np.split(made.samples, 150)):
        separator.process(block)
        if second >= 30 and separator.models_adopted not in maps:
            maps[separator.models_adopted] = separator.transform(probe).sigma
    first, *later = maps.values()
    assert len(later) >= 3
    assert max(np.std(sigma - first, axis=0).max() for sigma in later) < 0.15
    assert max(np.abs(np.mean(sigma - first, axis=0)).max() for sigma in later) < 0.05


def test_a_worse_chart_never_replaces_a_better_one():
    snapshot = streamed("sensors", 90).method.snapshot(False, 6000)
    good = snapshot.chart
    blended = replace(good, sigma=replace(good.sigma, weights=[[0.9, 0.4], [-0.4, 0.9]] @ good.sigma.weights))
    selector = ModelSelector(snapshot.features, good, 1)
    assert selector.prefers(good, blended, is_store_whole=False)
    assert not selector.prefers(blended, good, is_store_whole=True)


def test_the_papers_route_reads_sigma_off_the_invariants():
    made = scene("sensors-sawtooth", 960)
    separator = Separator(rate_hz=100, route="invariants")
    time_s, sigma = joined(separator.process_whole([made.samples]))
    assert rank_score(sigma, made.truth(time_s)) > 0.95
    assert [found.shape for found in separator.invariant_maps] == ["curve", "curve"]


@pytest.mark.long
def test_the_papers_route_fails_on_reversible_motion_and_makes_no_claim():
    trial = trial_of(scene("sensors", 90), route="invariants")
    assert trial.score(60, 90) < 0.9
    assert not {"separable", "inseparable"} & set(verdicts(trial))
    separator = Separator(rate_hz=100, route="invariants")
    separator.process_whole(scene("sensors", 600).samples)
    assert separator.verdict == "undecided"


@pytest.mark.long
def test_coupled_states_are_inseparable():
    found = verdicts(trial_of(scene("sensors-coupled", 90)))
    assert found[-1] == "inseparable"
    assert "separable" not in found


NOTHING_TO_SEPARATE = {
    "one voice": lambda rng: (scene("one-voice", 35).samples, 16_000),
    "hiss": lambda rng: (rng.normal(size=30 * 16_000), 16_000),
    "a tone": lambda rng: (np.sin(0.173 * np.arange(30 * 16_000)), 16_000),
    "silence": lambda rng: (np.zeros(20 * 16_000), 16_000),
    "constants": lambda rng: (np.ones((3000, 3)), 100),
    "switches": lambda rng: (np.repeat(rng.integers(2, size=(400, 3)), 40, axis=0), 100),
    "one sensor twice": lambda rng: (scene("sensors", 90).samples[:4000, [0, 0]], 100),
    "nothing finite": lambda rng: (np.full((3000, 3), np.nan), 100),
}


@pytest.mark.parametrize("sources", [None, (1, 1)])
@pytest.mark.parametrize("name", NOTHING_TO_SEPARATE)
@pytest.mark.long
def test_no_separation_is_claimed_where_there_is_none(name, sources):
    assert_no_claim(*NOTHING_TO_SEPARATE[name](np.random.default_rng(0)), sources)


@needs_recordings
@pytest.mark.long
def test_two_real_talkers_at_one_microphone_are_not_called_separable():
    first, second = (
        soundfile.read(RECORDINGS / f"speech/libri_{n}.flac", 640_000)[0] for n in ("19_f", "26_m")
    )
    assert_no_claim(first / first.std() + second / second.std(), 16_000)


def assert_no_claim(samples, rate_hz, sources=None):
    separator = Separator(rate_hz=rate_hz, sources=sources)
    chunks = [separator.process(second) for second in np.array_split(samples, len(samples) // rate_hz)]
    assert "separable" not in {chunk.verdict for chunk in chunks}
    assert separator.verdict != "learning"
    assert all(np.isfinite(chunk.sigma).all() for chunk in chunks)
    list(separator.process_whole([samples]))
    assert separator.verdict != "separable"


def test_the_claim_is_withdrawn_when_the_mixing_changes():
    separator = streamed("sensors", 90)
    assert separator.verdict == "separable"
    separator.process(scene("sensors", 30, seed=1).samples)
    assert separator.verdict != "separable"
