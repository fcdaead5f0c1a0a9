"""Phrases, their cutting and their files, with simple detectors in place of the recognisers' models."""

import json
import math
import re
from html import unescape

import numpy as np
import pytest

from streambss.io.words.transcriber import Phrase, TimeOrder, Transcriber, Utterance
from streambss.io.words.transcript import open_transcript
from streambss.io.words.voice_activity import Segmenter
from streambss.io.words.whisper import loop_length

CUE = r"(\d\d:[0-5]\d:[0-5]\d\.\d{3}) --> (\d\d:[0-5]\d:[0-5]\d\.\d{3})\n<v ([^<>\n]+)>([^<>\n]+)</v>\n\n"


def cues(path):
    text = path.read_bytes().decode()
    assert re.fullmatch(f"WEBVTT\n\n({CUE})*", text), text
    return [tuple(map(unescape, cue)) for cue in re.findall(CUE, text)]


def test_webvtt_is_complete_and_in_order_after_every_phrase(tmp_path):
    rng = np.random.default_rng(0)
    ends = np.cumsum(rng.uniform(1, 9, 60)) + 15
    phrases = [
        Phrase(end - rng.uniform(1, 15), end, "Zoë <&>", f"é{k} --> <b>&amp;") for k, end in enumerate(ends)
    ]
    assert phrases != sorted(phrases)
    with open_transcript(path := tmp_path / "words.VTT") as transcript:
        assert cues(path) == []
        for count, phrase in enumerate(phrases, 1):
            transcript.add(phrase)
            assert [cue[2:] for cue in cues(path)] == [own[2:] for own in sorted(phrases[:count])]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.txt", '[00:00:59.000 - 01:00:00.000] A: "größer"\n[01:00:00.500 - 01:00:02.000] B: again\n'),
        (
            "a.jsonl",
            '{"start_s": 59.0, "end_s": 3600.0, "source": "A", "words": "\\"größer\\""}\n'
            + json.dumps({"start_s": 3600.5, "end_s": 3602.0, "source": "B", "words": "again"})
            + "\n",
        ),
    ],
)
def test_lines_have_speakers_and_times_that_go_on_after_a_restart(name, expected, tmp_path):
    with open_transcript(tmp_path / name) as transcript:
        transcript.add(Phrase(59.0, 3599.9999, "A", '"größer"'))
        transcript.restart()
        transcript.add(Phrase(0.5, 2.0, "B", "again"))
        assert (tmp_path / name).read_text("utf-8") == expected


def test_phrases_are_released_in_time_order_before_the_end():
    order, phrases = TimeOrder(), [Phrase(end - 1 - end**2 % 13, end, "A", "") for end in range(20, 300, 3)]
    early = [own for phrase in phrases for own in order.release([phrase], phrase.end_s)]
    assert len(early) > len(phrases) / 2
    assert [*early, *order.release([], math.inf)] == sorted(phrases) != phrases


class Loud:
    """Reports when its source was loud."""

    def __init__(self):
        self.sounds = []

    def hear(self, sound):
        self.sounds.append(sound[:, 0])
        return []

    def finish(self):
        loud = np.flatnonzero(np.concatenate(self.sounds) > 0.5) / 16_000
        return [Utterance(loud[0], loud[-1], " so\tloud\n")] if len(loud) else [Utterance(0, 1, " ")]


@pytest.mark.parametrize("rate_hz", [8000, 44_100])
def test_times_are_the_streams_across_gaps_and_changes_of_sources(rate_hz):
    def hear(names, *spans):
        time_s = np.concatenate([np.arange(a * rate_hz, b * rate_hz) for a, b in spans]) / rate_hz
        loud = {"A": (13, 14), "B": (11, 12), "C": (5000, 5001)}
        sounds = np.column_stack([(loud[name][0] < time_s) & (time_s < loud[name][1]) for name in names])
        return [
            (round(a, 2), round(b, 2), *rest) for a, b, *rest in transcriber.hear(time_s, 1.0 * sounds, names)
        ]

    transcriber = Transcriber(Loud, rate_hz)
    assert hear("AB", (5, 6), (10, 12)) == []
    assert hear("CA", (12, 15)) == [(11, 12, "B", "so loud")]
    assert hear("CA", (4999, 5002)) == [(13, 14, "A", "so loud")]
    (last,) = transcriber.finish()
    assert last[:3] == (pytest.approx(5000, abs=0.01), pytest.approx(5001, abs=0.01), "C")


def voice(pitch_hz, *spans, seconds=10):
    time_s = np.arange(16_000 * seconds) / 16_000
    is_on = sum((start <= time_s) & (time_s < end) for start, end in spans)
    return 0.1 * is_on * sum(np.sin(2 * np.pi * k * pitch_hz * time_s) for k in range(1, 6))


def segments(own, others=0, block=1000):
    segmenter, sound = Segmenter(lambda window: window.std() > 1e-3), np.c_[own, others + 0 * own]
    found = [one for part in np.split(sound, range(block, len(own), block)) for one in segmenter.hear(part)]
    found += segmenter.finish()
    for start_s, part in found:
        np.testing.assert_array_equal(part, own[round(16_000 * start_s) :][: len(part)])
    return np.array([(start_s, start_s + len(part) / 16_000) for start_s, part in found])


@pytest.mark.parametrize(("block", "gain"), [(100, 1), (10**6, 1e-3)])
def test_speech_is_cut_at_pauses_with_margins_and_a_click_is_dropped(block, gain):
    found = segments(gain * voice(200, (1, 2), (2.3, 3), (4, 5), (7, 7.05), (9, 10)), block=block)
    np.testing.assert_allclose(found, [(0.75, 3.25), (3.75, 5.25), (8.75, 10)], atol=0.05)


def test_speech_with_no_pause_is_cut_at_its_dips_and_none_is_lost():
    found = segments(voice(200, (0, 11), (11.15, 24), (24.15, 32), seconds=32))
    np.testing.assert_allclose(found, [(0, 11.07), (11.07, 24.07), (24.07, 32)], atol=0.08)
    np.testing.assert_allclose(found[1:, 0], found[:-1, 1])


def test_a_leak_is_no_speech_but_another_voice_as_faint_is():
    loud = voice(200, (1, 8))
    assert len(segments(0.1 * np.roll(loud, 300), loud)) == 0
    np.testing.assert_allclose(segments(0.1 * voice(330, (3, 5)), loud), [(2.75, 5.25)], atol=0.05)


@pytest.mark.parametrize("turn", [[7], [7, 8, 9], list(range(30, 50))])
def test_a_loop_is_cut_back_to_its_first_turn(turn):
    tokens = [1, 2, 3, *turn * 20]
    stopped = next(tokens[:k] for k in range(len(tokens)) if loop_length(tokens[:k]))
    assert stopped[: -loop_length(stopped)] == [1, 2, 3, *turn]


def test_what_a_talker_may_repeat_is_no_loop():
    for tokens in [], [1, *[7, 8] * 5], [*range(20)] * 2:
        assert loop_length(tokens) == 0
