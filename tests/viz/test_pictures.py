import re

import matplotlib.image
import numpy as np
import pytest
from matplotlib.figure import Figure

from hum import RATE_HZ, hummed, name_of
from streambss import Separator, Status, Trajectory
from streambss.runtime.watching import Watcher
from streambss.viz.live_figure import LiveFigure
from streambss.viz.report import page, pictures_of
from support import PATIENCE_S, assert_refused, run, scene

STATES = ["The feature surface", "Cell coverage and the local frames", "The invariants"]


@pytest.mark.parametrize(
    ("name", "seconds", "mode", "titles"),
    [
        ("one-voice", 30, None, STATES),
        (
            "sensors-2+1",
            60,
            None,
            ["Sources A to B", *STATES, "σ's grid lines", "Does the motion factorise?"],
        ),
        ("sounds-room", 5, None, ["The sources' spectra, and their filters"]),
        ("sounds-wrung", 3, "waveform", ["The stored samples, and σ's grid lines"]),
        ("signals-waves", 10, None, ["Sources A to C"]),
        ("voices", 5, None, []),
    ],
)
def test_each_kind_of_model_has_its_own_pictures(name, seconds, mode, titles):
    made = scene(name, seconds)
    separator = Separator(rate_hz=made.rate_hz, mode=mode)
    separator.process(made.samples) if made.waves is not None else separator.process_whole(made.samples)
    pictures = list(pictures_of(separator))
    assert [picture.title for picture in pictures] == titles
    assert all(picture.figure.axes[0].has_data() for picture in pictures)


def test_the_report_shows_which_source_is_the_hum_and_where_it_is_strongest():
    samples, without, hum = hummed()
    separator = Separator(rate_hz=RATE_HZ).fit(samples)
    separator.channel_names, place = tuple("wxyz"), separator.names.index(name_of(separator, samples, hum))
    true_weights = (samples - without).std(axis=0) / samples.std(axis=0)
    for rows in separator.transform(samples), None:
        (picture,) = pictures_of(separator, rows)
        *_, spectra, weights = np.reshape(picture.figure.axes, (3, 4)).T
        assert [axes.texts[0].get_text() == "peak at 49.9 Hz" for axes in spectra] == [
            k == place for k in range(3)
        ]
        np.testing.assert_allclose(
            np.abs(weights[place].patches[0].get_data().values), true_weights, atol=0.02
        )
        assert weights[place].texts[0].get_text()[0] == "wxyz"[true_weights.argmax()]


def test_names_stay_text_in_the_report():
    separator = Separator(rate_hz=100)
    separator.channel_names = ("<script>alert(1)</script>", "{verdict}")
    html = page("<b>", separator, [])
    assert ("<script" in html, "<h1>&lt;b&gt;" in html, "&lt;script&gt;" in html) == (False, True, True)


def test_the_report_is_one_page_with_the_truth_in_it(tmp_path, voices_wav):
    made, separator, time_s = scene("voices", 60), Separator(rate_hz=16_000), np.arange(6000) / 100
    separator.process_whole(made.samples)
    separator.save(model := tmp_path / "model")
    header = r"time_s,$\bad$,other"
    np.savetxt(
        truth := tmp_path / "truth.csv",
        np.c_[time_s, made.truth(time_s)],
        delimiter=",",
        header=header,
        comments="",
    )
    assert_refused(run("report", model, "--truth", truth), "--recording")
    assert run("report", model, "--truth", truth, "--recording", voices_wav).returncode == 0
    html = (tmp_path / "model.html").read_text("utf-8")
    assert re.findall(r'(?:src|href)="(.{10})', html) == ["data:image"] * 7
    assert all(words in html for words in ("σ against the truth", "distinctness", separator.reason))


def test_the_view_shows_the_newest_seconds_of_the_present_stream_and_its_verdict():
    def rows(stream, second):
        return Trajectory(stream, 0, "A", second, 100, np.full((100, 1), second), ("A1",), "sensors", 1, "")

    status = Status("new", 0, "undecided", "too little", {"A": 1}, 0, False, {"me": "ambiguous"})
    watcher = Watcher([rows("old", 500), status, *(rows("new", second) for second in range(60))], span_s=3)
    watcher.thread.join()
    LiveFigure(figure := Figure(), "here", 3).draw(watcher.view())
    assert figure.texts[0].get_text() == "undecided: too little\nme is ambiguous"
    assert set(figure.axes[0].lines[0].get_ydata()) <= {56, 57, 58, 59}
    assert figure.axes[0].get_xlim() == pytest.approx((56.99, 59.99))


def test_the_view_may_start_before_the_engine(tmp_path, voices_wav, start, monkeypatch):
    viewing = start("view", "--out", tmp_path / "view.png")
    assert run("replay", voices_wav, "--speed", "max", "--wait-for", 1).returncode == 0
    assert viewing.wait(PATIENCE_S) == 0
    colours = np.rint(255 * matplotlib.image.imread(tmp_path / "view.png")[..., :3]).reshape(-1, 3)
    assert all((colours == line).all(axis=1).sum() > 100 for line in [(0, 114, 178), (213, 94, 0)])
    monkeypatch.setenv("MPLBACKEND", "agg")
    assert_refused(run("view"), "no window", "--out")
