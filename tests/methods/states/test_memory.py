"""σ rests on the running moments, which remember for `memory_s` at any sampling rate."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

from streambss import Separator
from streambss.core.numerics.linear import plane_rotation, standardised
from streambss.methods.states.chart.basis import SmoothMap
from streambss.methods.states.fit.integration import integrated
from streambss.methods.states.fit.routes import refitted
from streambss.methods.states.fitted import STORE_STEPS
from streambss.synth.mixing import sensor_array
from streambss.synth.score import rank_score
from streambss.viz.report import pictures_of
from support import joined, scene, states, streamed, unbroken


def error_of(sigma, truth):
    return 1 - rank_score(sigma, truth)


def test_sigma_keeps_improving_without_the_store_and_not_without_the_moments():
    made, fitted = scene("sensors", 90), streamed("sensors", 90, 12).method.fitted
    probe, truth = made.samples[-2000:], states("sensors", 90)[-2000:]

    def errors(learns):
        chart, model = fitted.chart, fitted.model
        for steps in np.split(made.samples[1200:7000], [600, 2400]):
            chart = chart.with_steps(unbroken(steps), 1.0) if learns else chart
            chart, model, _ = refitted(chart, model, "integrated")
            yield error_of(model.published(probe), truth)

    first, second, third = errors(learns=True)
    assert third < second < first
    assert third < min(errors(learns=False)) / 2


def test_the_moments_alone_straighten_a_bent_map():
    samples, truth, chart = (
        scene("sensors", 90).samples,
        states("sensors", 90),
        streamed("sensors", 90).method.fitted.chart,
    )
    functions, (u, v) = chart.sigma.basis.expand(samples)[0], chart.sigma(samples).T
    bent = np.linalg.lstsq(functions, np.c_[u + 0.15 * v**2 + 0.2 * v, v + 0.15 * u * v], rcond=1e-6)[0].T
    weights = bent
    for _ in range(3):
        weights = integrated(chart.moments, weights, chart.sources, chart.lag)
    assert error_of(functions @ weights.T, truth) < 0.002 < 0.02 < error_of(functions @ bent.T, truth)


def test_a_fit_needs_the_moments_of_its_own_stream():
    chart, truth = streamed("sensors", 90).method.fitted.chart, states("sensors", 90)
    samples, coupled = scene("sensors", 90).samples, truth @ [[1, 0.3], [0, 0.7]]
    others = unbroken(samples[np.argmin(((truth[:, None] - coupled[:3000]) ** 2).sum(axis=2), axis=0)])
    for moments, is_right in (
        (chart.moments, True),
        (replace(chart, moments=None).with_steps(others, 1).moments, False),
    ):
        weights = integrated(moments, chart.sigma.weights, chart.sources, chart.lag)
        assert (error_of(SmoothMap(chart.sigma.basis, weights)(samples), truth) < 0.002) == is_right


def last_error(samples, truth, **settings):
    separator = Separator(rate_hz=100, **settings)
    separator.process(samples[:-3000])
    return error_of(separator.process(samples[-3000:]).sigma, truth[-3000:])


def test_a_short_memory_follows_a_mixing_that_drifts():
    truth = states("sensors", 240)
    turns = plane_rotation(2, 0, 1, np.linspace(0, 0.5, len(truth)))
    samples = np.einsum("tij,tj->ti", turns, standardised(truth))
    assert last_error(samples, truth, memory_s=12) < 0.005
    assert last_error(samples, truth, memory_s=math.inf) > 0.015


def test_a_long_memory_keeps_gaining_after_the_store_is_full_and_its_rebuild_does_not_grow():
    samples, truth = scene("sensors", 800).samples, states("sensors", 800)
    separator, errors, sizes = Separator(rate_hz=100, memory_s=math.inf), [], []
    for part in np.split(samples[:-5000], [STORE_STEPS + 4000]):
        separator.process(part)
        errors.append(error_of(separator.transform(samples[-5000:]).sigma, truth[-5000:]))
        sizes.append(len(pickle.dumps(separator.method.rebuild(frozen=False).job)))
    assert errors[1] < 0.8 * errors[0]
    assert errors[0] < last_error(samples[:12_000], truth[:12_000], memory_s=15) / 2
    assert sizes[1] < 1.05 * sizes[0]


def test_a_whole_recording_is_fitted_from_the_sums_of_all_of_it():
    separator = Separator(rate_hz=100)
    separator.process_whole(scene("sensors", 800).samples)
    assert separator.method.fitted.chart.moments.count > 0.95 * 80_000 > 4 * STORE_STEPS


def sampled_at(rate_hz, seconds, speed=1.0):
    truth = scene("sensors", 90).truth(speed * np.arange(round(seconds * rate_hz)) / rate_hz)
    return sensor_array(np.random.default_rng(0), truth), truth


@pytest.mark.parametrize("rate_hz", [700, 5000])
def test_the_same_motion_is_learnt_as_soon_at_any_rate(rate_hz):
    (samples, truth), separator = sampled_at(rate_hz, 60), Separator(rate_hz=rate_hz)
    separator.process(samples[: 45 * rate_hz])
    chunk = separator.process(samples[45 * rate_hz :])
    assert (len(chunk.sigma), chunk.verdict) == (15 * rate_hz, "separable")
    assert error_of(chunk.sigma, truth[45 * rate_hz :]) < 0.003
    separator = Separator(rate_hz=rate_hz)
    assert error_of(joined(separator.process_whole(samples))[1], truth) < 0.002
    assert separator.verdict == "separable"


def test_an_oversampled_stream_does_not_depend_on_its_blocks_and_resumes_to_the_bit(tmp_path):
    samples, separator = sampled_at(1000, 30)[0], Separator(rate_hz=1000)
    chunks = list(map(separator.process, np.array_split(samples[:20_003], 37)))
    separator.save(tmp_path / "model")
    chunks.append(Separator.load(tmp_path / "model").process(samples[20_003:]))
    whole = Separator(rate_hz=1000)
    np.testing.assert_equal(joined(chunks), joined([whole.process(samples), whole.flush()]))


def test_quick_motion_after_a_long_slow_one_is_learnt_at_its_own_pace():
    separator, (quick, truth) = Separator(rate_hz=100), sampled_at(100, 90)
    separator.process(sampled_at(100, 1000, speed=1 / 32)[0])
    assert separator.method.fitted.stride >= 16
    separator.process(quick[:500])
    assert (separator.verdict, [own.title for own in pictures_of(separator)]) == (
        "undecided",
        ["Sources A to B"],
    )
    separator.process(quick[500:-2000])
    assert error_of(separator.process(quick[-2000:]).sigma, truth[-2000:]) < 0.002
    assert separator.verdict == "separable"
