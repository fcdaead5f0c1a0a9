"""How often the verdict is wrong, at its thresholds and around them. About 20 minutes on two cores.

    python tools/benchmark_verdict.py [--seed 0] [--streams 24] [--speech FOLDER]

Every stream runs blind for five minutes. A false claim is `separable` at any moment of an inseparable
stream. A false denial is `inseparable` at any moment of a separable one.
A detection is `separable` at the end, with the true sources' dimensions. `--speech` names a
folder of 16 kHz .flac recordings of two minutes or more, which adds pairs of real talkers.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import click
import numpy as np
import soundfile
from tqdm import tqdm

from streambss import Separator, Verdict
from streambss.core.verdict import Evidence
from streambss.methods.states.verdict import decision
from streambss.methods.states.verdict.decision import StateEvidence
from verdict_streams import INSEPARABLE, SEPARABLE, talkers

SECONDS = 300
SWEPT = {
    "INDEPENDENT": (0.06, 0.09, 0.12, 0.15, 0.2, 0.3),
    "DISTINCT": (0.0, 0.05, 0.1, 0.15, 0.2, 0.3),
    "MOST_HIDDEN": (0.02, 0.04, 0.06, 0.1, 0.2),
}


class Run(NamedTuple):
    tests: list[tuple[Evidence | None, tuple[int, ...], Verdict]]  # of each rebuild
    verdicts: list[Verdict]  # as the engine gave them, each second
    has_true_sources: bool

    def replayed(self) -> list[Verdict]:
        """The verdicts that the chart's present thresholds give on the same evidence. Other maps' stand."""
        verdicts = [Verdict.LEARNING]
        for evidence, sources, verdict in self.tests:
            is_of_chart = isinstance(evidence, StateEvidence)
            verdicts.append(
                decision.decide(evidence, sources, verdicts[-1]).verdict if is_of_chart else verdict
            )
        return verdicts


def families(speech: Path | None) -> dict:
    long = (
        [path for path in sorted(speech.glob("*.flac")) if soundfile.info(path).duration >= 120]
        if speech
        else []
    )
    return {**INSEPARABLE, **({"two real talkers": partial(talkers, long)} if speech else {}), **SEPARABLE}


def run(speech: Path | None, name: str, seed: int) -> Run:
    scene = families(speech)[name](np.random.default_rng([seed, *name.encode()]), SECONDS)
    separator, tests, verdicts = Separator(rate_hz=scene.rate_hz), [], []
    for second in np.array_split(scene.samples, len(scene.samples) // scene.rate_hz):
        separator.process(second)
        verdicts.append(separator.verdict)
        if (test := (separator.evidence, separator.sources, separator.verdict)) not in tests[-1:]:
            tests.append(test)
    return Run(tests, verdicts, sorted(separator.sources) == sorted(scene.sources))


def rates(runs: dict[str, list[Run]], verdicts_of) -> tuple[float, float]:
    """Of false claims, and of detections."""
    claims, detections = [], []
    for name, own in runs.items():
        for one in own:
            if name in SEPARABLE:
                detections.append(verdicts_of(one)[-1] == "separable" and one.has_true_sources)
            else:
                claims.append("separable" in verdicts_of(one))
    return float(np.mean(claims)), float(np.mean(detections))


def print_families(runs: dict[str, list[Run]]) -> None:
    print("| streams | count | ever `separable` | median start | ended `separable` | ever `inseparable` |")
    print("|---" * 6 + "|")
    for name, own in runs.items():
        starts = [one.verdicts.index("separable") + 1 for one in own if "separable" in one.verdicts]
        detected = sum(one.verdicts[-1] == "separable" and one.has_true_sources for one in own)
        refuted = sum("inseparable" in one.verdicts for one in own)
        start = f"{np.median(starts):.0f} s" if starts else ""
        print(f"| {name} | {len(own)} | {len(starts)} | {start} | {detected} | {refuted} |")


def print_sweep(runs: dict[str, list[Run]]) -> None:
    print("\n| threshold | value: false claims, detections |\n|---|---|")
    for name, values in SWEPT.items():
        cells = []
        for value in values:
            with patch.object(decision, name, value):
                cells.append("{}: {:.1%}, {:.0%}".format(value, *rates(runs, Run.replayed)))
        print(f"| `{name}` = {getattr(decision, name)} | {'; '.join(cells)} |")


@click.command(help=__doc__)
@click.option("--seed", default=0)
@click.option("--streams", default=24, help="Of each inseparable family; a separable one gets half.")
@click.option("--speech", type=click.Path(exists=True, path_type=Path))
def main(seed: int, streams: int, speech: Path | None) -> None:
    jobs = [
        (name, seed + k) for name in families(speech) for k in range(streams // (1 + (name in SEPARABLE)))
    ]
    runs: dict[str, list[Run]] = {}
    with ProcessPoolExecutor() as pool:
        results = pool.map(partial(run, speech), *zip(*jobs, strict=True))
        for (name, _), result in zip(jobs, tqdm(results, total=len(jobs), disable=None), strict=True):
            runs.setdefault(name, []).append(result)
    print_families(runs)
    print_sweep(runs)
    claims, detections = rates(runs, lambda one: one.verdicts)
    denials = np.mean(["inseparable" in one.verdicts for name in SEPARABLE for one in runs[name]])
    print(f"\nfalse claims {claims:.1%}; false denials {denials:.1%}; detections {detections:.1%}")


if __name__ == "__main__":
    main()
