"""Time and memory against the dimension N, on one core, as a Markdown table. Linux only; about 3 minutes.

    python tools/benchmark_dimensions.py

Each case streams ten minutes of sensors, blind, in a process of its own, and waits for every rebuild.
The error is over the last two minutes.
"""

import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from streambss import Separator
from streambss.synth.motion import orbit, sawtooth, stop_and_go, unrelated
from streambss.synth.scenes import sensors
from streambss.synth.trial import run_trial

SECONDS, SCORED_S, SEED = 600, 120, 500
CASES = [
    *(([unrelated, sawtooth] * 3)[:count] for count in range(2, 7)),
    [orbit, unrelated],
    [orbit, stop_and_go],
    [orbit, stop_and_go, unrelated, sawtooth],
]


class TimedSeparator(Separator):
    def __init__(self, **settings) -> None:
        super().__init__(**settings)
        self.calls_s: list[float] = []

    def process(self, block):
        began = time.perf_counter()
        chunk = super().process(block)
        self.calls_s.append(time.perf_counter() - began)
        return chunk


def measure(motions: list) -> str:
    scene = sensors(motions, np.random.default_rng(SEED), SECONDS)
    Separator(rate_hz=scene.rate_hz).process(scene.samples[:1000])  # loads the kernels
    separator = TimedSeparator(rate_hz=scene.rate_hz)
    trial = run_trial(scene, separator)
    speed, error = SECONDS / sum(separator.calls_s), 1 - trial.score(SECONDS - SCORED_S, SECONDS)
    cells = [
        sum(scene.sources),
        "+".join(map(str, scene.sources)),
        f"{speed:.0f}",
        f"{1e6 * np.median(separator.calls_s):.0f} µs",
        f"{max(separator.calls_s):.1f} s",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB",
        f"{error:.4f}",
        f"`{separator.verdict}`",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| N | sources | times real time | 10 rows | longest rebuild | peak memory | error | verdict |")
    print("|---" * 8 + "|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for row in pool.map(measure, CASES):
            print(row, flush=True)


if __name__ == "__main__":
    main()
