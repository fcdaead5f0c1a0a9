"""The demo's figure: the input, the separated states, and the learning curve."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streambss.synth.scenes import Scene
from streambss.synth.score import pair_up
from streambss.synth.trial import Trial
from streambss.viz.style import COLOURS, VERDICT_COLOURS

SHOWN_S = 4  # the plots of input and output show this much of the end
STEP_S = 4  # between the points of the learning curve


def draw_demo(scene: Scene, trial: Trial, scored_s: float) -> Figure:
    figure = Figure(figsize=(10, 5), layout="constrained")
    panels = figure.subplot_mosaic(
        [["heard", "learning"], ["A", "learning"], ["B", "learning"]],
        width_ratios=(3, 2),
        height_ratios=(4, 3, 3),
    )
    end_s = len(scene.samples) / scene.rate_hz
    _draw_sound(panels["heard"], scene, end_s)

    scored = trial.between(end_s - scored_s, end_s)
    for source, (column, correlation) in enumerate(
        zip(*pair_up(trial.sigma[scored], trial.truth[scored]), strict=True)
    ):
        name, truth = "AB"[column], trial.truth[scored, source]
        # σ is the state only up to a monotonic warp, so it is drawn on the truth's scale by rank.
        found = np.sort(truth)[(np.sign(correlation) * trial.sigma[scored, column]).argsort().argsort()]
        axes = panels[name]
        axes.plot(trial.time_s[scored], truth, color="0.75", linewidth=4, label="hidden state")
        axes.plot(
            trial.time_s[scored],
            found,
            color=COLOURS[column],
            linewidth=1.2,
            label=f"σ of {name}, matched by rank",
        )
        axes.set(xlim=(end_s - SHOWN_S, end_s), ylim=(-0.1, 1.4), yticks=[0, 1], ylabel=f"source {name}")
        axes.legend(loc="upper left", ncols=2, frameon=False, borderaxespad=0, fontsize=9)
    panels["A"].set_title("Out: each voice's state, published live", loc="left")
    panels["A"].tick_params(labelbottom=False)
    panels["B"].set_xlabel("seconds")

    _draw_learning(panels["learning"], trial, end_s)
    for axes in panels.values():
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _draw_sound(axes: Axes, scene: Scene, end_s: float) -> None:
    wave = scene.samples[-round(SHOWN_S * scene.rate_hz) :, 0]
    image = axes.specgram(
        wave, NFFT=256, Fs=scene.rate_hz / 1000, noverlap=192, xextent=(end_s - SHOWN_S, end_s), cmap="magma"
    )[-1]
    image.set_clim(image.get_clim()[1] - 35, None)
    axes.set(ylim=(0, 4.5), ylabel="kHz")
    axes.set_title("In: two synthetic voices at one microphone", loc="left")
    axes.tick_params(labelbottom=False)


def _draw_learning(axes: Axes, trial: Trial, end_s: float) -> None:
    starts = np.arange(trial.time_s[0], end_s - STEP_S / 2, STEP_S)
    errors = [1 - trial.score(start, start + STEP_S) for start in starts]
    axes.semilogy(starts + STEP_S / 2, errors, "o-", color="0.15", markersize=3, linewidth=1)
    named = set()
    for (start_s, verdict), (until_s, _) in pairwise([*trial.verdicts, (end_s, trial.verdicts[-1][1])]):
        label = None if verdict in named else verdict
        axes.axvspan(start_s, until_s, color=VERDICT_COLOURS[verdict], linewidth=0, label=label)
        named.add(verdict)
    axes.set(
        xlim=(0, end_s), ylim=(1e-4, 1), xlabel="seconds heard", ylabel="1 − rank correlation, worse source"
    )
    axes.set_title("Error as it listens", loc="left")
    axes.legend(title="the engine's own verdict", loc="upper right", fontsize=9)
