from concurrent.futures import Executor, Future

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streambss import Separator, StreambssError
from streambss.synth.score import rank_score
from support import joined, scene, shared, streamed


@shared
def in_one_block(name):
    made = scene(name, 20)
    separator = Separator(rate_hz=made.rate_hz)
    return separator, joined([separator.process(made.samples)])


@settings(max_examples=6)
@given(st.sampled_from(["voices", "sensors"]), st.lists(st.floats(0, 1), min_size=1, max_size=12))
@pytest.mark.long
def test_how_the_stream_is_cut_changes_no_bit(name, cuts):
    made = scene(name, 20)
    (whole, expected), cut = in_one_block(name), Separator(rate_hz=made.rate_hz)
    pieces = np.split(made.samples, np.sort(np.multiply(cuts, len(made.samples))).astype(int))
    np.testing.assert_equal(joined(map(cut.process, pieces)), expected)
    assert (cut.reason, cut.models_adopted) == (whole.reason, whole.models_adopted)


def test_one_sample_at_a_time_in_a_reused_buffer_gives_the_same_rows():
    samples, buffer, separator = scene("sensors", 20).samples, np.empty((1, 8)), Separator(rate_hz=100)
    chunks = []
    for buffer[0] in samples:
        chunks.append(separator.process(buffer))
    np.testing.assert_equal(joined(chunks), in_one_block("sensors")[1])


def test_rows_begin_with_the_first_model_and_are_never_late():
    separator = Separator(rate_hz=16_000)
    for number, block in enumerate(np.split(scene("voices", 20).samples[:, 0], 2000), start=1):
        had_model, chunk = separator.models_adopted > 0, separator.process(block)
        assert len(chunk.time_s) == had_model
        assert (np.abs(number / 100 - 0.015 - chunk.time_s) < 1e-3).all()
    assert (chunk.sigma.shape, chunk.sources, chunk.names) == ((1, 2), (1, 1), ("A", "B"))
    assert len(separator.flush().time_s) == 0


def test_non_finite_samples_are_skipped_and_counted():
    samples = scene("sensors", 20).samples.copy()
    samples[1500, 2], samples[1600:1610] = np.inf, np.nan
    separator = Separator(rate_hz=100)
    chunk = separator.process(samples)
    assert separator.skipped_samples == 11
    assert set(range(800, 2000)) - set(np.round(100 * chunk.time_s)) == {1500, *range(1600, 1610)}
    assert np.isfinite(chunk.sigma).all()


def test_transform_applies_the_map_and_learns_nothing():
    made, other = scene("sensors", 90), scene("sensors", 20, seed=1).samples
    assert len(Separator(rate_hz=100).transform(other).time_s) == 0
    touched, untouched = streamed("sensors", 90, 60), streamed("sensors", 90, 60)
    touched.transform(other)
    mapped = touched.transform(made.samples)
    assert rank_score(mapped.sigma, made.truth(mapped.time_s)) > 0.99
    np.testing.assert_equal(*(s.process(made.samples[6000:]).sigma for s in (touched, untouched)))


def test_a_frozen_map_stays_and_is_still_tested():
    made, separator = scene("sensors", 90), streamed("sensors", 90, 45)
    separator.frozen, learnt_s = True, separator.learnt_s
    expected = separator.transform(made.samples[4500:]).sigma
    separator.restart()
    assert separator.verdict == "learning"
    np.testing.assert_equal(separator.process(made.samples[4500:]).sigma, expected)
    assert (separator.verdict, separator.learnt_s) == ("separable", learnt_s)
    separator.process(scene("sensors", 30, seed=1).samples)
    assert separator.verdict == "undecided"


def test_a_whole_recording_is_mapped_from_its_first_row():
    made, separator = scene("voices", 90), Separator(rate_hz=16_000)
    time_s, sigma = joined(separator.process_whole(np.array_split(made.samples, 7)))
    assert (len(time_s), separator.verdict) == (8998, "separable")
    assert rank_score(sigma, made.truth(time_s)) > 0.997


@pytest.mark.parametrize("seconds", [0.01, 3, 12])
def test_a_short_recording_is_undecided(seconds):
    separator = Separator(rate_hz=16_000)
    list(separator.process_whole(scene("voices", 20).samples[: round(seconds * 16_000), 0]))
    assert (separator.verdict, "too short" in separator.reason) == ("undecided", True)


class HeldBack(Executor):
    """Finishes a rebuild only when told to."""

    def __init__(self):
        self.jobs = []

    def submit(self, function, *arguments):
        self.jobs.append((Future(), lambda: function(*arguments)))
        return self.jobs[-1][0]


def test_rows_flow_on_the_old_map_while_a_rebuild_runs_or_fails(caplog):
    samples, separator = scene("sensors", 90).samples, Separator(rate_hz=100)
    separator.process(samples[:900])
    separator.executor = executor = HeldBack()
    expected = separator.transform(samples[900:5000]).sigma
    np.testing.assert_equal(joined(map(separator.process, np.split(samples[900:5000], 41)))[1], expected)

    ((future, _),) = executor.jobs
    future.set_exception(RuntimeError("the worker died"))
    assert separator.process(samples[5000:5100]).model == 1
    caplog.clear()

    future, job = executor.jobs[1]
    future.set_result(job())
    assert separator.process(samples[5100:5200]).model == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rate_hz": 0}, "sample rate"),
        ({"rate_hz": float("nan")}, "sample rate"),
        ({"rate_hz": "16000"}, "sample rate"),
        ({"mode": "spectrum"}, "spectral, sensors"),
        ({"route": "best"}, "integrated or invariants"),
        ({"sources": "2"}, r"\(1, 1\)"),
        ({"sources": 1}, "two or more"),
        ({"sources": 65}, "or 64"),
        ({"band_hz": (60, 70)}, "under 50"),
        ({"band_hz": 3}, "a low and a high"),
        ({"notch_hz": 50}, "between 0 and 50"),
        ({"history_s": 0}, "history"),
        ({"sources": (2,)}, "two or more"),
        ({"sources": (1, 0.5)}, "two or more"),
        ({"sources": (4, 3)}, "at most 6"),
        ({"memory_s": -1}, "memory"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(StreambssError, match=cause):
        Separator(**{"rate_hz": 100, **options})


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        (np.zeros((10, 2, 2)), "shape"),
        (np.zeros(10, complex), "real numbers"),
        (np.zeros((8, 1000)), "axis 0"),
        (np.zeros(10), "at least 2 measurements"),
    ],
)
def test_a_bad_block_is_named_and_leaves_the_separator_usable(block, cause):
    separator = Separator(rate_hz=100, sources=(1, 1))
    with pytest.raises(StreambssError, match=cause):
        separator.process(block)
    separator.process(np.zeros((10, 3)))
    with pytest.raises(StreambssError, match=r"4 channel\(s\) but the model has 3"):
        separator.process(np.zeros((10, 4)))
    assert separator.samples_seen == 10
