"""What each stage of the state modes earns, as a Markdown table. About four minutes on two cores.

    python tools/benchmark_ablation.py [FIRST_SEED]

Each row streams the same scenes blind, with one stage taken out. The error is 1 − the score of the worst
source over the last 30 s as published: the geometric mean of four seeds. Starting points matter
only where a search goes wrong, so the last column is the second worst of 16 short recordings.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from unittest.mock import patch

import numpy as np

from streambss import Separator
from streambss.methods.states.chart.normalisation import soft_clipped
from streambss.methods.states.fit.routes import refitted
from streambss.synth.scenes import make_scene
from streambss.synth.score import source_score
from streambss.synth.trial import run_trial

SCENES = [("voices", 50), ("whistles", 150), ("sensors-sawtooth", 150), ("sensors-2+1", 600)]
SCORED_S, SEEDS = 30, 4
SHORT_S, SHORT_SEEDS = 25, 16


def _unchanged(_, weights, *__):
    return weights


def _without_fit(chart, model, route):
    return chart, model, refitted(chart, model, route)[2]


# By stage: what is replaced, under `streambss.methods.states`, and by what.
STAND_INS = {
    "nothing": None,
    "fits to the running moments": ("rebuild.refitted", _without_fit),
    "removing ripples": ("fit.integration.Corrections.without_ripples", _unchanged),
    "removing mixing": ("fit.integration.Corrections.unmixed", _unchanged),
    "weights in the roughness": (
        "moments.running._inverse_variances",
        lambda sigma, stencils, _: np.ones((len(sigma), len(stencils.centres))),
    ),
    "the rotation by cumulants": ("fit.search.in_common_frame", lambda points, _: points.values),
    "normalising the speed": ("fit.search.speed_normalised", lambda points, _: soft_clipped(points.values)),
    "other starting angles": ("fit.search.Search._restarted", lambda _, sigma: sigma),
    "finer charts as the store grows": ("fitted.FittedStates.is_store_whole", lambda *_: False),
}


def without(stage: str) -> AbstractContextManager:
    stand_in = STAND_INS[stage]
    return patch(f"streambss.methods.states.{stand_in[0]}", stand_in[1]) if stand_in else nullcontext()


def error(stage: str, case: tuple[str, int], seed: int) -> float:
    name, seconds = case
    scene = make_scene(name, seconds=seconds, seed=seed)
    with without(stage):
        return 1 - run_trial(scene, Separator(rate_hz=scene.rate_hz)).score(seconds - SCORED_S, seconds)


def short_error(stage: str, seed: int) -> float:
    scene, separator = make_scene("voices", seconds=SHORT_S, seed=seed), Separator(rate_hz=16_000)
    with without(stage):
        (chunk,) = separator.process_whole(scene.samples)
    return 1 - source_score(chunk.sigma, chunk.sources, scene.truth(chunk.time_s), scene.sources)


def main(first_seed: str = "500") -> None:
    seeds = range(int(first_seed), int(first_seed) + SEEDS)
    print(
        "| without |", *(f"`{name}`, {seconds} s |" for name, seconds in SCENES), f"`separate`, {SHORT_S} s |"
    )
    print("|---" * (2 + len(SCENES)) + "|")
    with ProcessPoolExecutor(2) as pool:
        for stage in STAND_INS:
            errors = [list(pool.map(partial(error, stage, case), seeds)) for case in SCENES]
            short = sorted(pool.map(partial(short_error, stage), range(seeds[0], seeds[0] + SHORT_SEEDS)))
            figures = [*np.exp(np.log(errors).mean(axis=1)), short[-2]]
            print(f"| {stage} |", *(f"{figure:.4f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
