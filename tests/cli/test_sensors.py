"""Tables and remote samples through the commands, and sources that change on the way."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import zmq

from streambss import Separator, Status, StreambssError, subscribe
from streambss.io.network.publisher import publishing
from streambss.io.sources.source import Block
from streambss.synth.score import rank_score
from support import (
    COPY_TO_PIPE,
    PATIENCE_S,
    assert_refused,
    read_csv,
    run,
    scene,
    streamed,
    summary,
    third_joins,
    unix_only,
    wait_for_line,
)


def save(path, *columns, header=""):
    np.savetxt(path, np.column_stack(columns), "%.17g", ",", header=header, comments="")
    return path


@pytest.mark.parametrize("command", [["separate"], ["replay", "--speed", "max"]])
def test_an_unevenly_stamped_table_separates_and_keeps_its_stamps(tmp_path, command):
    made, rng = scene("sensors", 90), np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 89.9, 9000)).round(6)
    readings = np.column_stack([np.interp(100 * times, np.arange(9000), own) for own in made.samples.T])
    table = save(tmp_path / "in.csv", 1000 + times, readings, np.ones(9000), header="t,a,b,c,d,e,f,g,h,on")
    found = summary(*command, table, "--out", tmp_path / "out.csv")
    assert (found["verdict"], found["mode"]) == ("separable", "sensors")
    assert found["columns"]["ignored"] == [{"name": "on", "reason": "constant"}]
    stamps, sigma = read_csv(tmp_path / "out.csv")
    assert set(stamps.round(6)) <= set((1000 + times).round(6))
    assert len(stamps) > (8900 if command == ["separate"] else 8000)
    assert rank_score(sigma[-3000:], made.truth(stamps[-3000:] - 1000)) > 0.995


@pytest.mark.long
def test_a_model_finds_its_columns_in_another_order(tmp_path):
    samples, options = scene("sensors", 90).samples, ["--rate", 100, "--out"]
    first = save(tmp_path / "first.csv", samples, header="a,b,c,d,e,f,g,h")
    second = save(tmp_path / "second.csv", samples[:, ::-1], samples[:, 0], header="h,g,f,e,d,c,b,a,more")
    summary("separate", first, *options, tmp_path / "1.csv", "--save-model", tmp_path / "model")
    summary("separate", second, *options, tmp_path / "2.csv", "--model", tmp_path / "model", "--freeze")
    assert (tmp_path / "1.csv").read_text() == (tmp_path / "2.csv").read_text()
    assert_refused(run("separate", first, "--rate", 0.5, "--out", tmp_path / "3.wav"), "whole number")
    assert not (tmp_path / "3.wav").exists()


@pytest.mark.long
def test_csv_npy_and_a_pipe_give_one_result_with_the_unmixing_matrix(tmp_path, start):
    made = scene("sensors-linear", 150)
    np.save(tmp_path / "in.npy", made.samples)
    table = save(tmp_path / "in.csv", made.samples)
    found = summary("separate", table, "--rate", 100)
    assert found == summary("separate", tmp_path / "in.npy", "--rate", 100)
    pipe = start(table, program=COPY_TO_PIPE).stdout
    assert found == summary("separate", "-", "--rate", 100, stdin=pipe)
    separated = made.samples @ np.transpose(found["linear"]["unmixing"])
    assert rank_score(separated, made.truth(np.arange(15_000) / 100)) > 0.998


@unix_only
@pytest.mark.long
def test_rows_on_standard_input_come_out_while_the_pipe_is_open(tmp_path, start):
    lines = save(tmp_path / "in.csv", scene("sensors", 90).samples[:1000]).read_text().splitlines(True)
    model = Path(__file__).parents[1] / "data" / "format-1.npz"
    listening = start("listen", "--from", "-", "--model", model, "--wait-for", 1, stdin=-1)
    messages = subscribe(timeout_s=PATIENCE_S)
    listening.stdin.writelines(lines[:300])
    listening.stdin.flush()
    next(messages)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(print, "".join(lines[300:]), end="", file=listening.stdin, flush=True)
        assert next(m for m in messages if not isinstance(m, Status) and m.time_s > 9.985).mode == "sensors"
    listening.stdin.close()
    assert (list(messages)[-1].ended, listening.wait(PATIENCE_S)) == (True, 0)


def test_a_number_of_sources_and_the_filters_reach_the_model(tmp_path):
    run("synth", "signals-waves", "in.csv", "--seconds", 30, cwd=tmp_path)
    options = "--sources", 3, "--band", "0,20", "--notch", 30
    found = summary("separate", "in.csv", *options, "--save-model", "model", cwd=tmp_path)
    settings = Separator.load(tmp_path / "model").settings
    assert (settings.sources, settings.band_hz, settings.notch_hz) == ((1, 1, 1), (0, 20), 30)
    assert len(found["evidence"]["separation_db"]) == len(found["linear"]["unmixing"]) == 3


@unix_only
@pytest.mark.long
def test_a_new_source_is_announced_and_starts_a_numbered_file_with_nothing_lost(tmp_path, start):
    table = save(tmp_path / "in.csv", third_joins())
    (tmp_path / "sent-2.csv").write_text("mine")
    start("replay", table, "--rate", 100, "--speed", "max", "--wait-for", 2, "--out", tmp_path / "sent.csv")
    saving, announced = start("subscribe", "--out", tmp_path / "got.csv"), {}
    for message in subscribe(timeout_s=PATIENCE_S):
        if isinstance(message, Status):
            announced = message.sources
        else:
            assert message.name in announced
    assert (announced, saving.wait(PATIENCE_S)) == ({"A": 1, "B": 1, "C": 1}, 0)
    assert (tmp_path / "sent-2.csv").read_text() == "mine"
    for first, second in (("sent.csv", "sent-3.csv"), ("got.csv", "got-2.csv")):
        headers = [(tmp_path / name).read_text().split()[0] for name in (first, second)]
        assert headers == ["time_s,A1,B1", "time_s,A1,B1,C1"]
        time_s = np.concatenate([read_csv(tmp_path / name)[0] for name in (first, second)])
        np.testing.assert_allclose(time_s, np.arange(800, 13_000) / 100)


@unix_only
@pytest.mark.long
def test_a_sender_feeds_an_engine_in_another_process(tmp_path, voices_wav, endpoint, start):
    files = ["--out", tmp_path / "out.csv", "--record", tmp_path / "heard.wav"]
    listening = start("listen", "--from", endpoint, *files, "--json")
    sending = start("send", voices_wav, "--publish", endpoint, "--speed", "max", "--wait-for", 1)
    found = json.loads(listening.communicate(timeout=PATIENCE_S)[0])
    assert (sending.wait(PATIENCE_S), found["seconds"], found["mode"]) == (0, 60, "spectral")
    np.testing.assert_array_equal(*(soundfile.read(path)[0] for path in (tmp_path / "heard.wav", voices_wav)))
    time_s, sigma = read_csv(tmp_path / "out.csv")
    assert rank_score(sigma[-1500:], scene("voices", 60).truth(time_s[-1500:])) > 0.98


@unix_only
def test_any_program_can_send_and_its_faults_are_survived(tmp_path, endpoint, start):
    listening = start("listen", "--from", endpoint, "--save-model", tmp_path / "model")
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.bind(endpoint)
        assert socket.poll(1000 * PATIENCE_S)

        def send(time_s, shape=(10, 3), **changes):
            header = {"version": 1, "stream": "s", "seq": 0, "time_s": time_s, "rate_hz": 100, "shape": shape}
            socket.send_multipart([b"samples/", json.dumps(header | changes).encode(), bytes(120)])

        send(5.0)
        send(5.1, shape=(11, 3))
        send(5.1, rate_hz=float("nan"))
        send(5.35)
        send(5.45, shape=(15, 2))
        wait_for_line(listening, "other channels")
        listening.send_signal(signal.SIGINT)
        assert listening.wait(PATIENCE_S) == 0
    heard = Separator.load(tmp_path / "model")
    assert (heard.samples_seen, heard.skipped_samples) == (45, 25)


def test_a_sender_stays_on_this_machine_unless_told(voices_wav):
    assert_refused(run("send", voices_wav, "--publish", "tcp://*:5571"), "--unencrypted")
    assert_refused(run("send", voices_wav), "--publish")


@unix_only
def test_a_senders_faults_and_its_failure_reach_the_engines_subscribers(endpoint, start):
    listening = start("listen", "--from", endpoint)
    statuses = (message for message in subscribe(timeout_s=PATIENCE_S) if isinstance(message, Status))

    def blocks():
        while not first.done():
            yield Block(np.ones((1, 2)), 0, "unplugged\x1b")
            time.sleep(0.01)
        raise StreambssError("time runs backwards")

    with ThreadPoolExecutor(1) as pool, publishing(endpoint) as sender:
        first = pool.submit(next, (status.fault for status in statuses if status.fault))
        with pytest.raises(StreambssError):
            sender.send_samples(
                SimpleNamespace(rate_hz=100, channels=2, mode=None, channel_names=()), blocks()
            )
    assert first.result() == "at the sender: unplugged"
    assert list(statuses)[-1].fault.endswith("the sender failed: time runs backwards")
    assert listening.wait(PATIENCE_S) == 1


@unix_only
def test_a_model_finds_a_senders_columns_by_name(tmp_path, endpoint, start):
    samples, separator = scene("sensors", 90).samples[:50], streamed("sensors", 90)
    separator.channel_names = tuple("abcdefgh")
    separator.save(tmp_path / "model")
    table = save(tmp_path / "in.csv", samples[:, ::-1], header="h,g,f,e,d,c,b,a")
    start("send", table, "--rate", 100, "--publish", endpoint, "--speed", "max", "--wait-for", 1)
    summary(
        "listen", "--from", endpoint, "--model", tmp_path / "model", "--freeze", "--out", tmp_path / "out.csv"
    )
    np.testing.assert_allclose(
        read_csv(tmp_path / "out.csv")[1], separator.transform(samples).sigma, atol=1e-5
    )
