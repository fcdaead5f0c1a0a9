import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streambss.io.network.messages import Samples
from streambss.io.network.sender_clock import SenderClock

COUNT, SIZE, RATE_HZ = 600, 160, 16_000
EXACT_S = np.arange(COUNT) * SIZE / RATE_HZ


def stalled(rng):
    """The sender is held up now and then, and sends what has queued all at once."""
    stamps = EXACT_S + rng.uniform(0, 1e-4, COUNT)
    stamps[50::97] += rng.uniform(0.02, 0.5, len(stamps[50::97]))
    return np.maximum.accumulate(stamps)


CLOCKS = {
    "exact": lambda rng: 1.8e9 + EXACT_S,
    "jitter": lambda rng: EXACT_S + rng.uniform(0, 4e-3, COUNT),
    "rounded to milliseconds": lambda rng: (1.003 * EXACT_S).round(3),
    "drift": lambda rng: rng.uniform(0.95, 1.05) * EXACT_S,
    "stalls": stalled,
    "bursts": lambda rng: (np.arange(COUNT) // 4 * 4) / 100 + rng.uniform(0, 1e-4, COUNT),
}


def losses(stamps, sent, seqs):
    clock = SenderClock()
    messages = [
        Samples("s", seq, stamps[k], RATE_HZ, np.full((SIZE, 1), k), None, False)
        for k, seq in zip(sent, seqs, strict=True)
    ]
    placed = [pair for message in messages for pair in clock.push(message)] + list(clock.flush())
    assert [message for _, message in placed] == messages
    return {int(message.samples[0, 0]): lost for lost, message in placed if lost}


@pytest.mark.parametrize("name", CLOCKS)
@given(seed=st.integers(0, 999))
def test_a_real_clock_loses_nothing(name, seed):
    assert losses(CLOCKS[name](np.random.default_rng(seed)), range(COUNT), range(COUNT)) == {}


@pytest.mark.parametrize("name", CLOCKS)
def test_a_loss_is_found_through_the_jitter_with_or_without_a_jump_in_seq(name):
    stamps, sent = CLOCKS[name](np.random.default_rng(0)), np.r_[:20, 40:COUNT]
    for seqs in sent, range(len(sent)):
        assert losses(stamps, sent, seqs) == {40: pytest.approx(20 * SIZE, rel=0.06)}


def test_a_sender_that_oversleeps_between_single_samples_loses_nothing():
    clock, stamps = SenderClock(), np.cumsum(0.01 + np.random.default_rng(0).exponential(0.002, 3000))
    messages = (Samples("s", k, stamp, 100, np.ones((1, 1)), None, False) for k, stamp in enumerate(stamps))
    assert [lost for message in messages for lost, _ in clock.push(message)] == [0] * 3000


def test_exact_stamps_show_a_gap_shorter_than_a_message_and_a_clock_set_back_is_a_break():
    stamps = EXACT_S + 40 * (np.arange(COUNT) >= 100) / RATE_HZ - 60 * (np.arange(COUNT) >= 200)
    assert losses(stamps, range(COUNT), range(COUNT)) == {100: 40, 200: 1}
