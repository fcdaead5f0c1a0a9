"""Streams whose number and dimensions of sources the engine is not told."""

from copy import deepcopy
from itertools import groupby

import numpy as np
import pytest
from scipy.signal import fftconvolve

from streambss import Separator
from streambss.methods.states import rebuild
from streambss.synth.mixing import linear_array, sensor_array
from streambss.synth.motion import orbit, ratchet, sawtooth, stop_and_go, unrelated
from streambss.synth.scenes import sensors
from streambss.synth.score import pair_up, rank_score, source_score
from streambss.synth.trial import run_trial
from support import joined, scene, states, streamed, third_joins


def made_of(*motions, seconds, seed=0, **options):
    return sensors(motions, np.random.default_rng(seed), seconds, **options)


def learnt_whole(made, **settings):
    separator = Separator(rate_hz=made.rate_hz, **settings)
    time_s, sigma = joined(separator.process_whole(made.samples))
    return separator, source_score(sigma, separator.sources, made.truth(time_s), made.sources)


@pytest.mark.parametrize(
    ("motions", "verdict"),
    [
        ([unrelated], "inseparable"),
        ([orbit], "inseparable"),
        ([orbit, unrelated], "separable"),
        ([unrelated, sawtooth] * 2, "separable"),
        ([orbit, stop_and_go], "separable"),
        ([orbit, unrelated, sawtooth], "separable"),
    ],
)
@pytest.mark.long
def test_the_sources_are_counted_grouped_and_separated(motions, verdict):
    separator, score = learnt_whole(made_of(*motions, seconds=240))
    assert (separator.verdict, score > 0.98) == (verdict, True)
    assert separator.names == tuple("ABCD"[: len(motions)])
    assert [found.values.shape[1] for found in separator.invariant_maps] == [3 * d for d in separator.sources]


@pytest.mark.long
def test_six_bent_dimensions_are_found_and_eight_are_neither_claimed_nor_cut_short():
    separator, score = learnt_whole(made_of(*[unrelated, sawtooth] * 3, seconds=240))
    assert (separator.sources, score > 0.95) == ((1,) * 6, True)
    separator, _ = learnt_whole(made_of(*[unrelated] * 8, seconds=60))
    assert (separator.verdict, sum(separator.sources) >= 8) == ("undecided", True)


def test_told_dimensions_come_in_the_order_given():
    separator, score = learnt_whole(scene("sensors-2+1", 150), sources=(1, 2))
    assert (separator.sources, separator.verdict, score > 0.98) == ((1, 2), "separable", True)


def test_a_wrong_grouping_is_not_called_separable():
    separator, _ = learnt_whole(scene("sensors-2+1", 150), sources=(1, 1, 1))
    assert (separator.verdict, "another grouping" in separator.reason) == ("undecided", True)


def test_sixty_four_sensors_in_any_units_will_do():
    def mix(rng, truth, _):
        return sensor_array(rng, truth, 64) * 10 ** rng.uniform(-9, 9, 64)

    assert learnt_whole(made_of(unrelated, sawtooth, unrelated, seconds=150, mix=mix))[1] > 0.99


def test_a_source_that_two_nearly_equal_sensors_hide_is_counted():
    made = made_of(unrelated, unrelated, seconds=90, mix=lambda _, truth, __: truth @ [[1, 1], [1, 1.02]])
    assert learnt_whole(made)[1] > 0.99


def test_a_faint_slow_drift_is_not_a_source():
    made = scene("sensors", 90)
    drift = 0.004 * np.sin(np.arange(9000) / 400)[:, None] * (-1) ** np.arange(8)
    assert learnt_whole(made._replace(samples=made.samples + drift))[1] > 0.99


@pytest.mark.long
def test_a_multidimensional_source_keeps_its_coordinates_from_model_to_model():
    made, separator, maps = scene("sensors-2+1", 150), Separator(rate_hz=100), {}
    for second, block in enumerate(np.split(made.samples, 150)):
        separator.process(block)
        if second > 50 and separator.models_adopted not in maps:
            maps[separator.models_adopted] = separator.transform(made.samples[:2000]).sigma
    first, *later = maps.values()
    assert len(later) >= 2
    assert max(np.std(sigma - first, axis=0).max() for sigma in later) < 0.2


@pytest.mark.long
def test_the_papers_route_works_for_a_source_of_two_dimensions():
    made = made_of(ratchet, sawtooth, seconds=3000)
    separator, score = learnt_whole(made, route="invariants")
    assert (separator.sources, score > 0.9) == ((2, 1), True)
    assert [found.shape for found in separator.invariant_maps] == ["manifold", "curve"]


@pytest.mark.long
def test_whistles_come_apart():
    trial = run_trial(scene("whistles", 130), Separator(rate_hz=16_000))
    assert (trial.verdicts[-1][1], trial.score(100, 130) > 0.99) == ("separable", True)


def test_the_delay_of_echo_is_undone(monkeypatch):
    made, rng = scene("voices", 120), np.random.default_rng(0)
    response = rng.normal(size=6000) * np.exp(-np.arange(6000) / 1200)
    response[0] = 20
    echoing = made._replace(samples=fftconvolve(made.samples, response[:, None])[: len(made.samples)])
    _, prompt = learnt_whole(echoing, sources=(1, 1))
    monkeypatch.setattr(rebuild, "delay_compensated_map", lambda *_: None)
    assert prompt > learnt_whole(echoing, sources=(1, 1))[1] + 0.02


def test_without_echo_no_forecast_is_made():
    assert learnt_whole(scene("voices", 60))[0].method.fitted.model.delay_compensated is None


@pytest.mark.parametrize("name", ["sensors-linear", "one plus a plane"])
def test_linear_mixing_yields_its_unmixing_matrix(name):
    made = (
        scene(name, 150)
        if name == "sensors-linear"
        else made_of(orbit, unrelated, seconds=150, mix=linear_array)
    )
    separator, _ = learnt_whole(made)
    found, truth = separator.linear_sources(), made.truth(np.arange(15_000) / 100)
    separated = (made.samples - found.offset) @ found.unmixing.T
    assert found.exist
    assert source_score(separated, separator.sources, truth, made.sources) > 0.998
    assert (np.diag(np.corrcoef(separated.T, separator.transform(made.samples).sigma.T), 3) > 0.9).all()


def test_bent_mixing_has_no_linear_sources():
    def bent(_, truth, __):
        return (truth + 0.5 * (truth[:, ::-1] - 0.5) ** 2) @ [[1, 0.5], [-0.4, 1]]

    found = learnt_whole(made_of(unrelated, unrelated, seconds=150, mix=bent))[0].linear_sources()
    assert (found.exist, found.unmixing) == (False, None)
    assert learnt_whole(scene("sensors-coupled", 60))[0].linear_sources() is None


def by_sources(separator, blocks):
    chunks = [*map(separator.process, blocks), separator.flush()]
    return {names: joined(own) for names, own in groupby(chunks, lambda chunk: chunk.names) if names}


@pytest.mark.long
def test_when_a_voice_joins_the_others_keep_their_names_and_directions():
    made = scene("voices-joining", 160)
    runs = by_sources(Separator(rate_hz=16_000), np.split(made.samples, 160))
    assert list(runs) == [("A", "B"), ("A", "B", "C")]
    (before_s, before), (after_s, after) = runs.values()
    columns, signs = pair_up(before[before_s < 80], made.truth(before_s[before_s < 80])[:, :2])
    later_columns, correlations = pair_up(after[-3000:], made.truth(after_s[-3000:]))
    assert list(later_columns) == [*columns, 2]
    assert (correlations * np.r_[np.sign(signs), np.sign(correlations[2])] > 0.97).all()


@pytest.mark.long
def test_a_source_that_stops_for_good_is_dropped_and_the_others_stay():
    truth = np.c_[states("sensors", 180), states("sensors", 180, seed=1)[:, 0]]
    truth[6000:, 2] = 0.5
    runs = by_sources(
        Separator(rate_hz=100), np.split(sensor_array(np.random.default_rng(0), truth, 12), 180)
    )
    *_, (names, (_, before)), (survivors, (_, after)) = runs.items()
    columns = pair_up(before[-9000:-7000], truth[-len(after) - 9000 : -len(after) - 7000, :2])[0]
    assert [survivors[k] for k in pair_up(after, truth[-len(after) :, :2])[0]] == [names[k] for k in columns]
    assert rank_score(after, truth[-len(after) :, :2]) > 0.99


@pytest.mark.long
def test_a_chunk_ends_where_the_sources_change_and_no_row_is_lost(tmp_path):
    separator, (before, samples) = Separator(rate_hz=100), np.split(third_joins(), [6000])
    separator.process(before)
    expected = by_sources(deepcopy(separator), np.split(samples, 700))
    first = separator.process(samples)
    separator.save(tmp_path / "model")
    for rest in (separator.flush(), Separator.load(tmp_path / "model").flush()):
        np.testing.assert_equal({chunk.names: chunk[:2] for chunk in (first, rest)}, expected)
        np.testing.assert_allclose(np.r_[first.time_s, rest.time_s], np.arange(6000, 13_000) / 100)
    assert (first.sources, separator.sources, len(separator.flush().time_s)) == ((1, 1), (1, 1, 1), 0)


@pytest.mark.long
def test_a_passing_disturbance_erases_nothing():
    separator = streamed("sensors", 90)
    models = separator.models_adopted
    separator.process(np.random.default_rng(0).uniform(-1, 2, (400, 8)).repeat(8, axis=0))
    assert (separator.verdict, separator.names, separator.models_adopted) == ("undecided", ("A", "B"), models)
