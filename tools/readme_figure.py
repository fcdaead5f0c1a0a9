"""Redraw docs/readme.png from the commands of the walk-throughs. It needs the whisper and instruments extras.

python tools/readme_figure.py ../shared
"""

import json
import subprocess
import sys
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib as mpl
import numpy as np
import pandas as pd
import soundfile
from benchmark_words import RATE_HZ, in_room
from matplotlib.figure import Figure, SubFigure

from streambss.viz.style import STYLE, colour

READERS, MEETING_S, SHOWN_S = ("libri_19_f", "libri_26_m"), 40, 10


def streambss(folder: Path, *arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "streambss", *arguments], cwd=folder, check=True)


def draw_meeting(panel: SubFigure, shared: Path, folder: Path) -> None:
    paths = (shared / f"recordings/speech/{reader}.flac" for reader in READERS)
    dry = np.column_stack([soundfile.read(path, MEETING_S * RATE_HZ)[0] for path in paths])
    heard = in_room(shared, np.random.default_rng(0), dry, "dummy head, 2 microphones")
    soundfile.write(folder / "meeting.wav", heard, RATE_HZ)
    outputs = ("--transcript", "words.jsonl", "--out", "talkers.wav")
    streambss(folder, "separate", "meeting.wav", "--recogniser", "whisper", *outputs)
    phrases = list(map(json.loads, (folder / "words.jsonl").read_text("utf-8").splitlines()))
    waves = np.c_[heard[:, 0], soundfile.read(folder / "talkers.wav")[0][: len(heard)]][: SHOWN_S * RATE_HZ]
    grid = panel.subplots(3, sharex=True)
    for k, (axes, wave, name) in enumerate(zip(grid, waves.T, ("", "A", "B"), strict=True)):
        axes.plot(np.arange(len(wave)) / RATE_HZ, wave, color=colour(k - 1) if k else "0.45", linewidth=0.3)
        words = textwrap.shorten(
            " ".join(own["words"] for own in phrases if own["source"] == name), 66, placeholder=" …"
        )
        axes.set_title(f"{name}: “{words}”" if name else "one of the two microphones", size=9)
    panel.suptitle("Two people talk at once in an echoing room")
    grid[-1].set_xlabel("seconds")


def draw_ecg(panel: SubFigure, shared: Path, folder: Path) -> None:
    grid = panel.subplots(2, sharex=True, sharey=True)
    for k, (axes, remove) in enumerate(zip(grid, ("", "B"), strict=True)):
        record = shared / "recordings/instruments/s0010_re.hea"
        streambss(folder, "separate", record, "--remove", remove, "--out", f"{k}.csv")
        table = pd.read_csv(folder / f"{k}.csv", skiprows=[1])
        axes.plot(table["time_s"], table["avr"], color=colour(2) if k else "0.45", linewidth=0.4)
        axes.set_title("with --remove B, the drift" if k else "lead aVR, one of fifteen", size=9)
    panel.suptitle("An electrode drifts during an ECG")
    grid[-1].set_xlabel("seconds")


def main(shared: str) -> None:
    with mpl.rc_context(STYLE), TemporaryDirectory() as folder:
        figure = Figure(figsize=(10, 3.3), layout="constrained")
        for panel, draw in zip(figure.subfigures(1, 2, wspace=0.05), (draw_meeting, draw_ecg), strict=True):
            draw(panel, Path(shared).resolve(), Path(folder))
            for axes in panel.axes:
                axes.set_yticks([])
                axes.spines["left"].set_visible(False)
        figure.savefig(Path(__file__).parents[1] / "docs" / "readme.png", dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
