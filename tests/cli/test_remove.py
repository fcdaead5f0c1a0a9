"""`--remove` and `--report` through the commands."""

import csv
import re

import numpy as np
import pandas as pd
import pytest
import soundfile

import streambss
from hum import RATE_HZ, hummed, name_of, share_left
from streambss import Separator, Trajectory
from support import PATIENCE_S, assert_refused, read_csv, run, shared, summary, unix_only

NAMES = ["chest", "-left", "right, low", "back"]


@shared
def learnt():
    """A model, and its name for the hum."""
    samples, _, hum = hummed()
    separator = Separator(rate_hz=RATE_HZ).fit(pd.DataFrame(samples, columns=NAMES))
    return separator, name_of(separator, samples, hum)


@pytest.fixture
def log(tmp_path):
    """With dates, notes, a count of nanoseconds and a row of units."""
    samples = hummed().samples
    stamps = pd.date_range("2026-03-01 09:30", periods=len(samples), freq="4ms").strftime("%FT%T.%f")
    with (path := tmp_path / "log.csv").open("w", newline="") as file:
        (writer := csv.writer(file)).writerows(
            [["when", *NAMES, "note", "tick"], ["", *["mV"] * 4, "", "ns"]]
        )
        for k, row in enumerate(samples):
            writer.writerow([stamps[k], *(f"{value:.8g}" for value in row), "at rest", 2**60 + 4096 * k + 1])
    return path


def cells(path):
    with path.open(newline="") as file:
        return np.array(list(csv.reader(file)))


def test_a_table_comes_back_without_the_hum_and_with_all_else(tmp_path, log):
    (samples, without, _), out = hummed(), tmp_path / "clean.csv"
    summary("separate", log, "--remove", learnt()[1], "--out", out, "--report", tmp_path / "page.html")
    before, after = cells(log), cells(out)
    assert share_left(after[2:, 1:5].astype(float), without, samples) < 0.02
    np.testing.assert_array_equal(after[:, [0, 5, 6]], before[:, [0, 5, 6]])
    assert after[:2, 1:5].tolist() == [["chest", "'-left", "right, low", "back"], ["mV"] * 4]
    page = (tmp_path / "page.html").read_text("utf-8")
    assert re.findall("<h2>(.*?)</h2>", page) == ["Sources A to C", "The evidence for the verdict"]

    summary("separate", log, "--remove", "", "--out", out, "--overwrite")
    np.testing.assert_array_equal(cells(out)[1:], before[1:])


def test_uneven_stamps_holes_and_formulas_survive(tmp_path):
    (samples, without, _), (separator, hum) = hummed(), learnt()
    frame = pd.DataFrame(samples, columns=NAMES).assign(note="=1+1", code="007")
    frame.insert(
        0, "t", (np.arange(len(frame)) + np.random.default_rng(0).uniform(0, 0.5, len(frame))) / RATE_HZ
    )
    frame.loc[100, "back"] = frame.loc[200:219, "chest"] = np.nan
    frame.to_csv(tmp_path / "in.csv", sep=";", decimal=",", index=False)
    separator.save(model := tmp_path / "model")
    found = summary(
        "separate",
        tmp_path / "in.csv",
        "--model",
        model,
        "--freeze",
        "--remove",
        hum,
        "--out",
        tmp_path / "out.csv",
    )
    out = pd.read_csv(tmp_path / "out.csv")
    assert set(cells(tmp_path / "out.csv")[1:, -1]) == {"007"}
    values = out.to_numpy()[:, 1:5].astype(float)
    assert share_left(values[300:], without[300:], samples[300:]) < 0.02
    np.testing.assert_allclose(out["t"], frame["t"], rtol=1e-13)
    np.testing.assert_array_equal(np.isnan(values), frame[NAMES].isna())
    np.testing.assert_allclose(values[200:220], frame[NAMES][200:220])
    assert not np.allclose(values[100, :3], samples[100, :3])
    assert (set(out["note"]), found["notes"][0][:22]) == ({"'=1+1"}, "20 row(s) lack a value")


def test_a_dead_channel_and_a_removal_of_everything_are_noted(tmp_path):
    pd.DataFrame(hummed().samples, columns=NAMES).assign(back=0).to_csv(tmp_path / "in.csv", index=False)
    learnt()[0].save(model := tmp_path / "model")
    options = (
        "--model",
        model,
        "--freeze",
        "--remove",
        "A,B",
        "--remove",
        "C",
        "--out",
        tmp_path / "out.csv",
    )
    notes = summary("separate", tmp_path / "in.csv", *options)["notes"]
    assert [note[:18] for note in notes] == ["every source was r", "'back' is constant"]


def test_sound_from_a_pipe_is_cleaned_in_sensors_mode(tmp_path):
    samples, without, _ = hummed()
    soundfile.write(tmp_path / "in.wav", samples, RATE_HZ, "FLOAT")
    with (tmp_path / "in.wav").open("rb") as sound:
        summary("separate", "-", "--remove", learnt()[1], "--out", tmp_path / "out.wav", stdin=sound)
    assert share_left(soundfile.read(tmp_path / "out.wav")[0], without, samples) < 0.02


@pytest.mark.long
def test_an_edf_file_comes_back_as_edf_or_as_a_table_with_its_units(tmp_path):
    edfio = pytest.importorskip("edfio")
    samples, without, _ = hummed()
    signals = [
        edfio.EdfSignal(own, RATE_HZ, label=name, physical_dimension="uV")
        for own, name in zip(samples.T, "wxyz", strict=True)
    ]
    edfio.Edf(signals, annotations=[edfio.EdfAnnotation(3, None, "eyes shut")]).write(
        path := tmp_path / "in.edf"
    )
    for out in "out.edf", "out.csv":
        summary("separate", path, "--remove", learnt()[1], "--out", tmp_path / out)
    edf, table = edfio.read_edf(tmp_path / "out.edf"), cells(tmp_path / "out.csv")
    assert share_left(np.column_stack([signal.data for signal in edf.signals]), without, samples) < 0.02
    assert share_left(table[2:, 1:].astype(float), without, samples) < 0.02
    assert (edf.annotations[0].text, table[:2, :2].tolist()) == ("eyes shut", [["time_s", "w"], ["s", "uV"]])
    assert_refused(
        run("replay", path, "--remove", "A", "--out", tmp_path / "live.edf", "--speed", "max"), "separate"
    )


@unix_only
def test_a_replay_publishes_and_saves_the_cleaned_samples(tmp_path, log, start, endpoint):
    (samples, without, _), (separator, hum) = hummed(), learnt()
    separator.save(model := tmp_path / "model")
    options = ("--speed", "max", "--publish", endpoint, "--wait-for", 1, "--out", tmp_path / "out.csv")
    engine = start("replay", log, "--model", model, "--freeze", "--remove", hum, *options)
    *messages, last = streambss.subscribe(endpoint, timeout_s=PATIENCE_S)
    rows = [message for message in messages if isinstance(message, Trajectory)]
    assert (engine.wait(PATIENCE_S), last.sources, rows[0].columns) == (0, {"cleaned": 4}, tuple(NAMES))
    assert share_left(np.vstack([own.sigma for own in rows]), without, samples) < 0.02
    assert share_left(cells(tmp_path / "out.csv")[2:, 1:5].astype(float), without, samples) < 0.02


@pytest.mark.long
def test_a_stream_passes_until_it_has_found_the_source_and_a_model_spares_that_wait(tmp_path):
    (samples, without, _), (separator, hum) = hummed(), learnt()
    table, out = tmp_path / "in.csv", ("--out", tmp_path / "out.csv", "--overwrite")
    pd.DataFrame(samples, pd.Index(np.arange(8000) / RATE_HZ, name="t"), NAMES).to_csv(table)
    (note,) = summary("replay", table, "--speed", "max", "--remove", "A", *out)["notes"]
    changed = ~np.isclose(read_csv(out[1])[1], samples).all(axis=1)
    assert ("had not been found" in note, changed[:500].any(), changed[-500:].mean() > 0.9) == (
        True,
        False,
        True,
    )

    separator.save(model := tmp_path / "model")
    with table.open() as rows:
        summary("listen", "--from", "-", "--model", model, "--freeze", "--remove", hum, *out, stdin=rows)
    assert share_left(read_csv(out[1])[1], without, samples) < 0.02


def test_what_cannot_be_removed_is_refused_and_nothing_is_written(tmp_path, log, voices_wav):
    out = tmp_path / "out.csv"
    assert_refused(run("separate", log, "--remove", "A"), "--out")
    assert_refused(run("separate", log, "--remove", "A,Z", "--out", out), "'Z'", "A, B, C")
    assert_refused(run("separate", voices_wav, "--remove", "A", "--out", out), "sensors mode")
    assert_refused(run("separate", log, "--remove", "A", "--out", tmp_path / "out.edf"), ".csv")
    assert_refused(run("replay", log, "--remove", "A", "--out", tmp_path / "{name}.csv"), "one file")
    assert_refused(
        run("separate", log, "--remove", "A", "--rate", 100, "--notch", 9, "--out", out), "own rate"
    )
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]
