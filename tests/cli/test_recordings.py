"""`separate`, `synth` and `demo`, and what every command does with bad input."""

import re
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from streambss import Separator
from streambss.synth.score import rank_score
from support import COPY_TO_PIPE, assert_refused, read_csv, run, scene, summary


def test_the_demo_scores_draws_and_keeps_an_earlier_picture(tmp_path):
    (tmp_path / "streambss-demo.png").write_text("mine")
    done = run("demo", "--seconds", 60, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"score: +([\d.]+)", done.stdout)[1]) > 0.99
    assert (tmp_path / "streambss-demo-2.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "streambss-demo.png").read_text() == "mine"


def test_synth_then_separate_recovers_the_written_truth(tmp_path):
    assert (
        run("synth", "sensors", "in.wav", "--truth", "truth.csv", "--seed", 3, cwd=tmp_path).returncode == 0
    )
    found = summary("separate", "in.wav", "--out", "out.csv", cwd=tmp_path)
    assert (found["verdict"], found["mode"], found["channels"]) == ("separable", "sensors", 8)
    assert found["sources"] == [{"name": "A", "dimensions": 1}, {"name": "B", "dimensions": 1}]
    assert (tmp_path / "out.csv").read_text().startswith("time_s,A1,B1\n")
    (time_s, sigma), (true_time_s, truth) = read_csv(tmp_path / "out.csv"), read_csv(tmp_path / "truth.csv")
    np.testing.assert_array_equal(time_s, true_time_s)
    assert rank_score(sigma, truth) > 0.997


@pytest.mark.long
def test_a_saved_model_is_applied_unchanged_or_goes_on_learning(tmp_path, voices_wav):
    model, other = tmp_path / "model.npz", tmp_path / "other.wav"
    soundfile.write(other, scene("voices", 60, seed=1).samples, 16_000, "FLOAT")
    learnt_s = summary("separate", voices_wav, "--save-model", model)["learnt_s"]

    frozen = summary("separate", other, "--model", model, "--freeze", "--out", tmp_path / "frozen.csv")
    assert (frozen["verdict"], frozen["learnt_s"]) == ("separable", learnt_s)
    expected = Separator.load(model).transform(soundfile.read(other)[0]).sigma
    np.testing.assert_allclose(read_csv(tmp_path / "frozen.csv")[1], expected, atol=1e-5)

    summary("replay", other, "--speed", "max", "--model", model, "--save-model", model)
    assert Separator.load(model).learnt_s == pytest.approx(2 * learnt_s)

    soundfile.write(other, np.zeros((100, 2)), 16_000)
    assert_refused(run("separate", other, "--model", model), "2 channel(s)", "has 1")
    soundfile.write(other, np.zeros(100), 8000)
    assert_refused(run("separate", other, "--model", model), "8000 Hz", "resample")
    assert_refused(run("separate", voices_wav, "--model", model, "--route", "invariants"), "route")


@pytest.mark.parametrize("command", [["separate"], ["replay", "--speed", "max"]])
def test_a_short_recording_on_standard_input_is_undecided(tmp_path, start, command):
    samples = scene("voices", 2).samples.copy()
    samples[100:103] = np.nan
    soundfile.write(tmp_path / "short.wav", samples, 16_000, "FLOAT")
    pipe = start(tmp_path / "short.wav", program=COPY_TO_PIPE).stdout
    found = summary(*command, "-", stdin=pipe)
    assert (found["verdict"], found["seconds"], found["dropped_samples"]) == ("undecided", 2, 3)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("separate missing.wav", ["missing.wav", "No such file"]),
        ("separate empty.wav", ["no samples"]),
        ("replay header.wav", ["no samples"]),
        ("replay notes.m4a", ["notes.m4a", "as sound"]),
        ("separate old.csv", ["no column of numbers"]),
        ("separate old.xlsx", [".csv"]),
        ("separate good.wav --time-column 1", ["for tables"]),
        ("separate good.wav --columns 2", ["1 channel(s)", "no channel 2"]),
        ("separate good.wav --columns left", ["numbers from 1"]),
        ("listen --from nonsense --rate 5", ["the sender sets"]),
        ("separate good.wav --mode sensors --sources 1,1", ["at least 2 measurements"]),
        ("separate good.wav --out old.csv", ["old.csv exists", "--overwrite"]),
        ("separate good.wav --save-model old.csv", ["old.csv exists"]),
        ("separate good.wav --out good.wav --overwrite", ["named twice"]),
        ("separate good.wav --out x.xlsx", [".csv or .wav or .flac"]),
        ("separate good.wav --out nowhere/x.csv", ["no folder"]),
        ("separate good.wav --model notes.txt", ["not a streambss model"]),
        ("separate good.wav --freeze", ["--model"]),
        ("separate good.wav --sources two", ["such as 1,1"]),
        ("replay good.wav --speed 0", ["positive"]),
        ("replay good.wav --publish 5570 --out old.csv --overwrite", ["tcp://127.0.0.1:PORT"]),
        ("subscribe --out old.csv", ["old.csv exists"]),
        ("subscribe nonsense", ["ipc://PATH"]),
        ("synth opera new.wav", ["voices"]),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(tmp_path, arguments, words):
    soundfile.write(tmp_path / "good.wav", np.zeros(1000), 16_000)
    soundfile.write(tmp_path / "header.wav", np.zeros(0), 16_000)
    for name, text in {
        "empty.wav": "",
        "notes.txt": "no model",
        "notes.m4a": "no sound",
        "old.csv": "mine",
        "old.xlsx": "mine",
    }.items():
        (tmp_path / name).write_text(text)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert_refused(run(*arguments.split(), cwd=tmp_path), *words)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_and_subscribing_do_not_load_the_engine():
    probe = "import sys, streambss.cli.main; from streambss import subscribe; print(sorted(sys.modules))"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True)
    assert [name for name in ("zmq", "numba", "scipy", "pandas", "av") if repr(name) in loaded] == ["zmq"]
