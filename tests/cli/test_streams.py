"""`replay` and `subscribe`, each in its own process."""

import json
import os
import signal
from itertools import islice

import numpy as np
import pytest
import soundfile

from streambss import Separator, Trajectory, subscribe
from support import (
    PATIENCE_S,
    PLAIN_SUBSCRIBER,
    assert_refused,
    read_csv,
    run,
    summary,
    unix_only,
    wait_for_line,
)

pytestmark = unix_only


def test_replay_gives_every_subscriber_exactly_the_engines_rows(tmp_path, voices_wav, start):
    saving, printing = start("subscribe", "--out", tmp_path / "got.csv"), start("subscribe", "--source", "B")
    replay = start("replay", voices_wav, "--speed", "max", "--wait-for", 2, "--out", tmp_path / "sent.csv")
    printed = printing.communicate(timeout=PATIENCE_S)[0].splitlines()
    assert [process.wait(PATIENCE_S) for process in (replay, saving, printing)] == [0, 0, 0]

    expected = Separator(rate_hz=16_000).process(soundfile.read(voices_wav)[0])
    for name in ("got.csv", "sent.csv"):
        time_s, sigma = read_csv(tmp_path / name)
        np.testing.assert_allclose(time_s, expected.time_s, atol=2e-6)
        np.testing.assert_allclose(sigma, expected.sigma, atol=2e-6)
    assert printed[0] == "time_s,B1"
    np.testing.assert_allclose(np.loadtxt(printed[1:], delimiter=",")[:, 1], expected.sigma[:, 1], atol=2e-6)


def test_messages_are_as_documented(voices_wav, endpoint, start):
    start("replay", voices_wav, "--speed", "max", "--wait-for", 1, "--publish", endpoint)
    lines = start(endpoint, program=PLAIN_SUBSCRIBER).communicate(timeout=PATIENCE_S)[0].splitlines()
    messages = list(map(json.loads, lines))
    common = {"topic", "values", "version", "stream", "seq", "verdict"}
    keys = {"status/": {"reason", "sources", "dropped_samples", "ended", "profiles", "fault"}}
    keys["status/"] |= {"reason_code", "reason_figures", "left_out", "sent"}
    keys["sigma/A/"] = keys["sigma/B/"] = {"time_s", "rate_hz", "shape", "columns", "mode", "model"}
    for topic, own in keys.items():
        on_topic = [message for message in messages if message["topic"] == topic]
        assert {frozenset(message) for message in on_topic} == {frozenset(common | own)}
        assert [message["seq"] for message in on_topic] == list(range(len(on_topic)))
    assert {(message["version"], message["stream"]) for message in messages} == {(1, messages[0]["stream"])}
    assert (messages[0]["verdict"], messages[-1]["verdict"], messages[-1]["ended"]) == (
        "learning",
        "separable",
        True,
    )
    assert (messages[0]["reason_code"], messages[-1]["reason_code"]) == (
        "too_little_data",
        "independent_motion",
    )
    assert f"dependence {max(messages[-1]['reason_figures']['dependence'], 0):.2f}" in messages[-1]["reason"]
    assert (messages[-2]["shape"], messages[-2]["columns"], len(messages[-2]["values"])) == (
        [100, 1],
        ["B1"],
        100,
    )


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interrupt_leaves_complete_files_and_tells_subscribers(tmp_path, voices_wav, start, name):
    files = ["--out", tmp_path / "out.wav", "--save-model", tmp_path / "model"]
    replay = start("replay", voices_wav, "--speed", 4, "--wait-for", 1, *files, start_new_session=True)
    messages = subscribe(timeout_s=PATIENCE_S)
    list(islice((message for message in messages if isinstance(message, Trajectory)), 10))
    os.killpg(replay.pid, getattr(signal, name))  # the worker too, as a terminal does
    *_, last = messages
    said = replay.communicate(timeout=PATIENCE_S)[1]
    assert (replay.returncode, last.ended, "verdict:" in said, "Error" in said or "failed" in said) == (
        130,
        True,
        True,
        False,
    )
    heard_s = Separator.load(tmp_path / "model").samples_seen / 16_000
    assert 8 < heard_s < 60
    assert soundfile.info(tmp_path / "out.wav").duration == pytest.approx(heard_s, abs=0.03)


def test_a_very_quick_replay_waits_for_its_rebuilds(tmp_path, voices_wav):
    assert (
        summary("replay", voices_wav, "--speed", 1000, "--out", tmp_path / "out.csv")["verdict"]
        == "separable"
    )
    assert read_csv(tmp_path / "out.csv")[0][0] < 8


def test_a_replay_that_fails_before_its_first_row_replaces_nothing(tmp_path):
    np.save(cut := tmp_path / "cut.npy", np.full((100, 2), np.nan))
    out, model = tmp_path / "out.csv", tmp_path / "model"
    for path in (out, model):
        path.write_text("mine")
    done = run(
        "replay", cut, "--rate", 100, "--speed", "max", "--out", out, "--save-model", model, "--overwrite"
    )
    assert (done.returncode, out.read_text(), model.read_text()) == (1, "mine", "mine")


def test_a_second_engine_is_refused_and_a_killed_one_leaves_nothing_behind(voices_wav, start):
    first = start("replay", voices_wav, "--wait-for", 1)
    wait_for_line(first, "publishing on")
    assert_refused(run("replay", voices_wav), "in use", "--publish")
    first.kill()
    first.communicate(timeout=PATIENCE_S)  # the pipes close only once its worker has gone too
    assert summary("replay", voices_wav, "--speed", "max")["verdict"] == "separable"


def test_subscribing_to_a_source_that_does_not_exist_names_those_that_do(voices_wav, start):
    start("replay", voices_wav, "--speed", "max", "--wait-for", 1)
    done = run("subscribe", "--source", "Z")
    assert (done.returncode, "choose from A, B" in done.stderr) == (1, True)


def test_subscribe_ends_quietly_when_its_reader_goes(voices_wav, start):
    start("replay", voices_wav, "--speed", "max", "--wait-for", 1)
    printing = start("subscribe")
    assert printing.stdout.readline() == "time_s,A1,B1\n"
    printing.stdout.close()
    assert "pipe" not in printing.stderr.read().lower()
