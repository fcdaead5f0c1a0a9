"""`sensors` mode beside FastICA, Picard and SOBI on whole recordings, as Markdown tables. Linux only.

    python tools/benchmark_signals.py [VITALS.npz] [--seed 500]

The error is 1 − |Spearman's ρ| of the worst source; the median of five seeds. streambss is blind. The peers
are told the number of sources, and Picard keeps the better of its two forms, chosen with the truth.
VITALS.npz holds recordings named `breath` and `pulse`, which add two rows.
"""

import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click
import numpy as np
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from streambss import Separator
from streambss.synth import signals
from streambss.synth.scenes import SCENES, SENSOR_HZ, Scene, of_signals
from streambss.synth.score import rank_score

SEEDS = 5
SECONDS = {
    "waves": 20,
    "memoryless": 100,
    "resonant": 100,
    "swelling": 200,
    "compressed": 200,
    "layered": 300,
}
LIVE_CHANNELS, LIVE_HZ, LIVE_S = 64, 1000, 120


def ours(samples: np.ndarray, _: int = 0) -> np.ndarray:
    return np.vstack([chunk.sigma for chunk in Separator(rate_hz=SENSOR_HZ).process_whole(samples)])


def methods() -> list:
    import peers  # here, so that the live run's memory does not include them

    picards = (partial(peers.picard_sources, ortho=ortho) for ortho in (False, True))
    return [peers.fastica_sources, *picards, peers.sobi_sources, ours]


def errors(scene: Scene) -> list[float]:
    truth = scene.truth(np.arange(len(scene.samples)) / SENSOR_HZ)
    standardised = scene.samples / scene.samples.std(axis=0)
    fastica, *picard, sobi, own = (
        1 - rank_score(run(standardised, truth.shape[1]), truth) for run in methods()
    )
    return [fastica, min(picard), sobi, own]


def excerpts(recorded: list[np.ndarray], rng: Generator, rows: int) -> np.ndarray:
    return np.column_stack([np.roll(wave, rng.integers(len(wave)))[:rows] for wave in recorded]).astype(float)


def swelling(count: int, channels: int, seconds: float) -> Scene:
    mix = partial(signals.mixed, spare=channels - count, noise=0.01 * (channels > count))
    return of_signals(partial(signals.swelling, count=count), mix, np.random.default_rng(0), seconds)


def print_speeds() -> None:
    print("\n| sources, channels, rows | Picard | Picard-O | streambss |\n|---|---|---|---|")
    for count, channels, seconds in (16, 16, 200), (32, 64, 600):
        scene, cells = swelling(count, channels, seconds), []
        samples, truth = (
            scene.samples / scene.samples.std(axis=0),
            scene.truth(np.arange(100 * seconds) / 100),
        )
        for run in (*methods()[1:3], ours):
            times = []
            for _ in range(3):
                began, sigma = time.process_time(), run(samples, count)
                times.append(time.process_time() - began)
            cells.append(f"{np.median(times):.2f} s ({1 - rank_score(sigma, truth):.4f}) |")
        print(f"| {count}, {channels}, {len(samples):,} |", *cells, flush=True)


def live() -> str:
    rng = np.random.default_rng(0)
    samples = signals.mixed(rng, signals.swelling(rng, LIVE_S * LIVE_HZ, LIVE_CHANNELS))
    separator, began = Separator(rate_hz=LIVE_HZ), time.process_time()
    for block in np.split(samples, 50 * LIVE_S):
        separator.process(block)
    speed = LIVE_S / (time.process_time() - began)
    peak_kb = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    return (
        f"\n{LIVE_CHANNELS} sources live at {LIVE_HZ} Hz: {speed:.0f} times real time, "
        f"in {int(peak_kb.split()[1]) / 1024:.0f} MB; `{separator.verdict}`"
    )


@click.command(help=__doc__)
@click.argument("vitals", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--seed", default=500)
def main(vitals: Path | None, seed: int) -> None:
    cases = {f"`signals-{name}`": (SCENES[f"signals-{name}"], seconds) for name, seconds in SECONDS.items()}
    if vitals:
        recorded = partial(excerpts, [np.load(vitals)[name] for name in ("breath", "pulse")])
        for name, mix in ("linear", signals.mixed), ("compressed", signals.compressed):
            cases[f"recorded breath and pulse, {name}"] = partial(of_signals, recorded, mix), 250
    print("| scene | rows | FastICA | Picard | SOBI | streambss |\n" + "|---" * 6 + "|")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name, (make, seconds) in cases.items():
            medians = np.median(
                [errors(make(np.random.default_rng(seed + k), seconds)) for k in range(SEEDS)], 0
            )
            print(
                f"| {name} | {SENSOR_HZ * seconds:,} |", *(f"{error:.4f} |" for error in medians), flush=True
            )
        print_speeds()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(pool.submit(live).result())


if __name__ == "__main__":
    main()
