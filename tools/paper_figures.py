"""Redraw the pictures of docs/paper.md: the paper's Figures 1 to 3, and error against seconds heard.

    python tools/paper_figures.py [FOLDER]

About two minutes. It needs the `bench` extra.
"""

import sys
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from benchmark_accuracy import PAPERS_S, SCORED_S, peer_errors
from streambss import Separator
from streambss.core.numerics.sampling import subsampled
from streambss.synth.scenes import make_scene
from streambss.synth.trial import run_trial
from streambss.viz.state_figures import POINTS, draw_invariants, draw_surface, principal_components
from streambss.viz.style import STYLE, colour, panels
from streambss.viz.truth_figures import truth_picture

SCENE = "voices-sawtooth"
HEARD_S = [15, 30, 60, 120, 240, 480, PAPERS_S]
SEEDS = range(500, 503)


def papers_figures() -> tuple[Figure, Figure]:
    scene = make_scene(SCENE, seconds=PAPERS_S, seed=SEEDS[0])
    separator = Separator(rate_hz=scene.rate_hz, route="invariants")
    separator.process_whole(scene.samples)
    features = separator.method.fitted.store.features().values
    figure, (surface, *maps) = panels(3, 3.4, projection="3d")
    along = separator.method.fitted.model.sigma(subsampled(features, POINTS))[:, 0]
    draw_surface(surface, principal_components(features), along, "the log mel bands")
    for axes, found, name in zip(maps, separator.invariant_maps, separator.names, strict=True):
        draw_invariants(axes, found, name)
    chunk = separator.transform(scene.samples[: 120 * round(scene.rate_hz)])
    return figure, truth_picture(
        chunk, scene.truth(chunk.time_s), ["voice 1", "voice 2"], is_sound=False
    ).figure


def errors(seed: int) -> list[list[float]]:
    scene = make_scene(SCENE, seconds=PAPERS_S + SCORED_S, seed=seed)
    routes = [
        Separator(rate_hz=scene.rate_hz, sources=(1, 1), route=route)
        for route in ("integrated", "invariants")
    ]
    trials = [run_trial(scene, separator) for separator in routes]
    return [
        [*(1 - trial.score(s, s + SCORED_S) for trial in trials), *peer_errors(scene, s)] for s in HEARD_S
    ]


def learning_curves() -> Figure:
    found = np.array(list(map(errors, SEEDS)))
    axes = Figure(figsize=(7.5, 4.4), layout="constrained").subplots()
    for k, name in enumerate(["default σ", "step 6's σ", "FastICA", "xSFA"]):
        low, median, high = np.quantile(found[..., k], [0, 0.5, 1], axis=0)
        axes.fill_between(HEARD_S, low, high, color=colour(k), alpha=0.15, linewidth=0)
        axes.loglog(HEARD_S, median, "o-", color=colour(k), markersize=4, label=name)
    axes.set_xticks(HEARD_S, map(str, HEARD_S))
    axes.set_xticks([], minor=True)
    axes.set(xlabel="seconds heard", ylabel="1 − rank correlation, worse source")
    axes.figure.legend(loc="outside upper center", ncols=4)
    return axes.figure


def main(folder: str | Path = Path(__file__).parents[1] / "docs") -> None:
    with mpl.rc_context({**STYLE, "text.parse_math": True}):
        for name, figure in zip(("1", "2-3", "errors"), (*papers_figures(), learning_curves()), strict=True):
            figure.savefig(Path(folder, f"paper-{name}.png"), dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
