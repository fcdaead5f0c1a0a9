"""Disturbances that must erase nothing, and changes that must be learnt."""

import numpy as np
import pytest

from streambss import Separator
from streambss.engine import schedule
from streambss.synth.score import rank_score
from support import during, listened, scene, score_db, streamed


def settled(name):
    separator, made = streamed(name, 90, 60), scene(name, 90)
    assert separator.verdict == "separable"
    return separator, made.samples[round(60 * made.rate_hz) :]


@pytest.mark.parametrize(("name", "gain"), [("voices", 0.2), ("sensors", 1.5)])
def test_a_change_of_gain_is_undone_within_seconds(name, gain):
    separator, later = settled(name)
    expected = separator.transform(later).sigma[-2000:]
    assert np.abs(separator.transform(gain * later).sigma[-2000:] - expected).mean() > 0.3
    assert np.abs(separator.process(gain * later).sigma[-2000:] - expected).mean() < 0.05
    assert (separator.verdict, separator.names) == ("separable", ("A", "B"))


def test_a_new_mixing_is_noticed_at_once_and_learnt():
    separator, new = settled("sensors")[0], scene("sensors", 60, seed=3)
    separator.process(new.samples[:500])
    assert separator.verdict == "undecided"
    separator.process(new.samples[500:2000])
    time_s, sigma = separator.process(new.samples[2000:2500])[:2]
    assert rank_score(sigma, new.truth(time_s - 60)) > 0.97
    separator.process(new.samples[2500:])
    assert separator.verdict == "separable"


def test_a_rebuild_that_raises_leaves_the_last_model_serving(monkeypatch, caplog):
    separator, later = settled("sensors")
    expected = separator.transform(later).sigma
    monkeypatch.setattr(schedule, "run_job", lambda _: 1 / 0)
    np.testing.assert_equal(separator.process(later).sigma, expected)
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()


def test_a_spell_of_clipping_is_not_taken_for_a_talkers_move():
    made = scene("sounds-room", 30)
    samples = made.samples.copy()
    samples[during(14, 24)] = samples[during(14, 24)].clip(-0.05, 0.05)
    sounds, _ = listened(Separator(rate_hz=16_000), samples[during(0, 27)])
    assert score_db(sounds[during(24.3, 26.8)], made, during(24.3, 26.8)) > 12
