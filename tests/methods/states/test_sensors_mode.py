"""Which map `sensors` mode uses, and what it publishes, against known sources."""

import numpy as np
import pytest
from sklearn.decomposition import FastICA

from streambss import Separator, StreambssError
from streambss.methods.states.fit.naming import naming_for
from streambss.synth import signals
from streambss.synth.motion import orbit, unrelated
from streambss.synth.scenes import sensors
from streambss.synth.score import pair_up, rank_score
from support import RECORDINGS, joined, needs_recordings, scene, states


def learnt(samples, **options):
    separator = Separator(**{"rate_hz": 100, **options})
    return separator, joined(separator.process_whole(samples))[1]


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize(
    ("kind", "seconds"), [("waves", 10), ("memoryless", 60), ("resonant", 60), ("swelling", 200)]
)
def test_densities_spectra_and_levels_each_separate_a_linear_mixture(kind, seconds):
    samples, truth = scene(f"signals-{kind}", seconds).samples, states(f"signals-{kind}", seconds)
    separator, sigma = learnt(samples)
    assert (separator.verdict, separator.sources) == ("separable", (1,) * truth.shape[1])
    assert rank_score(sigma, truth) > 0.99 > rank_score(samples[:, : truth.shape[1]], truth) + 0.1
    linear = separator.linear_sources()
    np.testing.assert_allclose((samples - linear.offset) @ linear.unmixing.T, sigma, atol=1e-6)


def test_gaussian_sources_of_one_spectrum_are_not_claimed_and_do_not_hide_a_good_one():
    sources = np.c_[signals.resonant(rng(), 12_000, (0.3, 0.3)), rng(1).uniform(-5, 5, 12_000)]
    separator, sigma = learnt(signals.mixed(rng(), sources))
    good = pair_up(sigma, sources[:, 2:])[0][0]
    assert (separator.verdict, separator.reason_code) == ("undecided", "some_not_unique")
    assert [figure > 20 for figure in separator.evidence.separation_db] == [k == good for k in range(3)]
    assert separator.linear_sources().exist


def test_coupled_components_of_a_linear_mixture_form_one_source():
    made = sensors(
        [orbit, unrelated],
        rng(),
        100,
        lambda r, s, _: signals.mixed(r, np.c_[s, signals.memoryless(r, len(s))]),
    )
    separator, _ = learnt(made.samples)
    assert (separator.verdict, sorted(separator.sources)) == ("separable", [1, 1, 1, 1, 2])


def test_the_map_bends_only_where_that_gains():
    samples, truth = scene("signals-compressed", 100).samples, states("signals-compressed", 100)
    separator, sigma = learnt(samples)
    assert (separator.verdict, separator.linear_sources().exist) == ("separable", False)
    assert rank_score(sigma, truth) > 0.995
    assert learnt(signals.mixed(rng(), truth))[0].method.sensors.is_linear


def test_five_sources_that_swell_are_separated_behind_layers_of_bends_and_steady_ones_are_not_claimed():
    samples, truth = scene("signals-layered", 200).samples, states("signals-layered", 200)
    separator, sigma = learnt(samples)
    assert (separator.verdict, separator.sources) == ("separable", (1,) * 5)
    assert (
        rank_score(sigma, truth)
        > 0.98
        > rank_score(FastICA(random_state=0).fit_transform(samples), truth) + 0.05
    )
    steady = signals.resonant(rng(), 12_000, (0.3,) * 5)
    assert learnt(signals.layered(rng(), steady / steady.std()))[0].verdict == "undecided"


def test_names_places_directions_and_scales_stay_when_another_kind_of_map_takes_over():
    samples, truth = scene("signals-waves", 60).samples, states("signals-waves", 60)
    first = naming_for(samples, truth[:, :2], (1, 1), is_linear=True, old=None, keeps_order=False)
    other = np.c_[truth[:, 2], -np.sinh(truth[:, 1]), 5 + 3 * truth[:, 0]]
    second = naming_for(samples, other, (1, 1, 1), False, first.named(truth[:, :2], (1, 1)), False)
    assert (first.identities, second.identities) == ((0, 1), (0, 1, 2))
    assert np.abs(second(other)[:, :2] - first(truth[:, :2])).mean() < 0.03


@pytest.mark.parametrize(
    ("name", "seconds", "options"),
    [
        ("signals-waves", 40, {"band_hz": (0, 20), "notch_hz": 30}),
        pytest.param("signals-compressed", 30, {"sources": 2}, marks=pytest.mark.long),
    ],
)
def test_a_stream_does_not_depend_on_its_blocks_and_resumes_to_the_bit(tmp_path, name, seconds, options):
    samples, (separator, whole) = (
        scene(name, seconds).samples.copy(),
        (Separator(rate_hz=100, **options) for _ in "ab"),
    )
    samples[1500:1503, 0] = np.nan
    chunks = list(map(separator.process, np.array_split(samples[:2003], 37)))
    separator.save(tmp_path / "model")
    chunks.append(Separator.load(tmp_path / "model").process(samples[2003:]))
    np.testing.assert_equal(joined(chunks), joined([whole.process(samples), whole.flush()]))
    assert whole.method.sensors.choice.fit


def test_a_new_mixing_drops_the_verdict_and_is_learnt_afresh():
    sources, separator = signals.resonant(rng(), 16_000), Separator(rate_hz=100)
    first, second = (sources @ np.linalg.qr(rng(k).normal(size=(5, 3)))[0].T for k in (1, 2))
    separator.process(first[:8000])
    assert separator.verdict == "separable"
    verdicts = {separator.process(block).verdict for block in np.split(second[8000:14_000], 30)}
    assert rank_score(separator.process(second[14_000:]).sigma, sources[14_000:]) > 0.99
    assert ("undecided" in verdicts, separator.verdict) == (True, "separable")


def test_a_drift_and_a_marker_are_sources_of_a_linear_map_and_are_set_aside_by_a_bent_one():
    separator, sigma = learnt(signals.with_log_columns(rng(), scene("signals-waves", 90).samples))
    assert (sum(separator.sources), separator.left_out_channels) == (5, {})
    assert rank_score(sigma, states("signals-waves", 90)) > 0.99
    separator, sigma = learnt(signals.with_log_columns(rng(), scene("sensors", 90).samples))
    assert {k: why.reason for k, why in separator.left_out_channels.items()} == {
        8: "unrelated",
        9: "unrelated",
    }
    assert (separator.sources, rank_score(sigma, states("sensors", 90)) > 0.995) == ((1, 1), True)


def test_an_overload_that_a_filter_spreads_does_no_lasting_harm():
    samples, separator = (
        scene("signals-resonant", 160).samples.copy(),
        Separator(rate_hz=100, band_hz=(0.5, 40)),
    )
    clean = Separator(rate_hz=100, band_hz=(0.5, 40)).process(samples).sigma[-2000:]
    samples[4000, 1] = 9.9e37
    separator.process(samples[:-2000])
    assert rank_score(separator.process(samples[-2000:]).sigma, clean) > 0.99


def test_a_notch_removes_a_hum_that_would_be_a_source_too_many():
    truth = states("signals-waves", 60)
    hum = 3 * np.sin(2 * np.pi * 0.3 * np.arange(len(truth)))
    samples = signals.mixed(rng(), np.c_[truth, hum])[:, :3]
    assert (
        rank_score(learnt(samples, notch_hz=30)[1], truth)
        > 0.98
        > rank_score(learnt(samples)[1], truth) + 0.1
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mode": "spectral", "band_hz": (3, 100)}, "for sensors mode"),
        ({"mode": "spectral", "sources": 7}, "only sensors mode"),
        ({"mode": "sensors", "sources": 2, "history_s": 0.01}, "several coordinates"),
    ],
)
def test_options_that_cannot_work_are_refused(options, cause):
    with pytest.raises(StreambssError, match=cause):
        Separator(rate_hz=16_000, **options).prepare(2)


@pytest.mark.long
@needs_recordings
def test_a_history_brings_out_a_foetal_heart_that_no_lead_shows():
    def prominence(columns):
        """The best column's power within 25 ms of the annotated beats, over that between them."""
        near = np.abs(np.arange(len(columns))[:, None] - recorded["a10_beats"]).min(axis=1) < 25
        return (np.nanmean(columns[near] ** 2, axis=0) / np.nanmean(columns[~near] ** 2, axis=0)).max()

    recorded = np.load(RECORDINGS / "body" / "foetal.npz")
    leads = np.nan_to_num(recorded["a10"].astype(float))
    plain, with_history = (
        learnt(leads, rate_hz=1000, band_hz=(3, 100), history_s=s)[1] for s in (None, 0.016)
    )
    assert with_history.shape[1] > 4
    assert prominence(with_history) > 1.3 * prominence(plain) > 1.3 * prominence(leads - leads.mean(axis=0))
