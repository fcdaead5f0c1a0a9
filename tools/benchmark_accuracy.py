"""Error beside FastICA and xSFA on the built-in scenes, as a Markdown table. About two minutes.

    python tools/benchmark_accuracy.py [FIRST_SEED]

The error is 1 − |Spearman's ρ| of the worse source, over the 30 s after those heard; the median of
five seeds. streambss finds the sources itself, and is scored on the rows that it published live,
still learning. The peers fit the seconds heard as a batch, and xSFA keeps its best expansion, chosen
with the truth.
"""

import sys
from contextlib import suppress

import numpy as np

import peers
from streambss import Separator
from streambss.synth.scenes import Scene, make_scene
from streambss.synth.score import rank_score
from streambss.synth.trial import run_trial

CASES = [(name, heard_s) for name in ("voices", "voices-sawtooth", "sensors") for heard_s in (30, 120)] + [
    ("whistles", 120)
]
SCORED_S = 30
PAPERS_S = 16 * 60
SEEDS = 5
EXPANSIONS = [(2, 5), (3, 5), (4, 3), (6, 2), (6, 3)]  # components, degree


def errors(name: str, heard_s: int, seed: int) -> list[float]:
    scene = make_scene(name, seconds=heard_s + SCORED_S, seed=seed)
    own = run_trial(scene, Separator(rate_hz=scene.rate_hz)).score(heard_s, heard_s + SCORED_S)

    return [*peer_errors(scene, heard_s), 1 - own]


def peer_errors(scene: Scene, heard_s: int) -> list[float]:
    """FastICA's and xSFA's."""
    is_sound, samples = (
        scene.samples.shape[1] == 1,
        scene.samples[: round((heard_s + SCORED_S) * scene.rate_hz)],
    )
    features = peers.log_mel(samples[:, 0], scene.rate_hz) if is_sound else samples
    heard, later = np.split(features, [100 * heard_s])
    truth = scene.truth(heard_s + 0.015 * is_sound + np.arange(len(later)) / 100)
    xsfa = [0.0]
    for expansion in EXPANSIONS:
        with suppress(peers.mdp.MDPException):  # some expansions are singular
            xsfa.append(rank_score(peers.fit_xsfa(heard, *expansion)(later), truth))
    return [1 - score for score in (rank_score(peers.fit_fastica(heard)(later), truth), max(xsfa))]


def invariants_error(seed: int) -> float:
    scene = make_scene("voices-sawtooth", seconds=PAPERS_S + SCORED_S, seed=seed)
    trial = run_trial(scene, Separator(rate_hz=scene.rate_hz, route="invariants"))
    return 1 - trial.score(PAPERS_S, PAPERS_S + SCORED_S)


def main(first_seed: str = "500") -> None:
    seeds = range(int(first_seed), int(first_seed) + SEEDS)
    print("| scene | heard | FastICA | xSFA | streambss |\n|---|---|---|---|---|")
    for name, heard_s in CASES:
        medians = np.median([errors(name, heard_s, seed) for seed in seeds], axis=0)
        print(f"| `{name}` | {heard_s} s |", *(f"{error:.4f} |" for error in medians), flush=True)
    error = np.median([invariants_error(seed) for seed in seeds])
    print(f"\nroute=invariants on voices-sawtooth after {PAPERS_S} s: {error:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
