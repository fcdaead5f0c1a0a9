"""How much of a removed source is left, beside FastICA and Picard, as a Markdown table.

    python tools/benchmark_cleaning.py ../shared/recordings [--seed 500]

Each case is mixed twice: with the unwanted source, and with that source held at its median. The figure is the
distance of the cleaned channels from the second mixture, over that of the first. So damage to the other
sources counts too. It is given as a root mean square and, in brackets, at the median sample; each is the
median of five seeds. Every method removes the outputs that best follow the unwanted source. The peers are
told the number of components, and Picard keeps the better of its two forms.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import wfdb
from benchmark_signals import excerpts
from numpy.random import Generator
from scipy.stats import zscore

import peers
from streambss import Separator
from streambss.synth import signals

SEEDS = 5
ECG_HZ, VITALS_HZ, HUM_MV = 1000, 125, 0.2

Case = tuple[np.ndarray, np.ndarray, np.ndarray, int]  # the samples, those without the source, it, components


def hummed_ecg(leads: np.ndarray, phases: int, rng: Generator) -> Case:
    """A 60 Hz hum of wandering frequency. With two `phases`, its phase differs from lead to lead."""
    turns = 2 * np.pi * (60 * np.arange(len(leads)) / ECG_HZ + 2e-4 * rng.normal(size=len(leads)).cumsum())
    hum = np.c_[np.sin(turns), np.cos(turns)][:, :phases]
    # Four of the fifteen leads are sums of the first two.
    return leads + HUM_MV * hum @ rng.normal(size=(phases, 15)), leads, hum, 11 + phases


def mixed_vitals(recorded: list[np.ndarray], mix: Callable, rng: Generator) -> Case:
    sources, seed = zscore(excerpts(recorded, rng, 200 * VITALS_HZ)), rng.integers(2**32)
    held = np.c_[np.full(len(sources), np.median(sources[:, 0])), sources[:, 1]]
    return (
        mix(np.random.default_rng(seed), sources),
        mix(np.random.default_rng(seed), held),
        sources[:, :1],
        2,
    )


def unwanted(outputs: np.ndarray, source: np.ndarray) -> np.ndarray:
    """As many outputs as the source has dimensions."""
    return np.argsort(-((zscore(source).T @ zscore(outputs)) ** 2).sum(axis=0))[: source.shape[1]]


def ours(samples: np.ndarray, source: np.ndarray) -> np.ndarray:
    separator = Separator(rate_hz=VITALS_HZ).fit(samples)  # the rate matters only to options in seconds
    names = np.repeat(separator.names, separator.sources)[
        unwanted(separator.transform(samples).sigma, source)
    ]
    return separator.clean(samples, remove=set(names))


def by_components(components: np.ndarray, samples: np.ndarray, source: np.ndarray) -> np.ndarray:
    removed, mixing = (
        unwanted(components, source),
        np.linalg.lstsq(components, samples - samples.mean(axis=0))[0],
    )
    return samples - components[:, removed] @ mixing[removed]


def shares_left(samples: np.ndarray, without: np.ndarray, source: np.ndarray, count: int) -> np.ndarray:
    """An offset does not count, since no blind method can tell a source's level at rest."""
    separations = (
        peers.fastica_sources,
        *(partial(peers.picard_sources, ortho=own) for own in (False, True)),
    )
    units = samples.std(axis=0)
    results = [by_components(separate(samples / units, count), samples, source) for separate in separations]
    errors = (np.array([samples, *results, ours(samples, source)]) - without) / units
    distances = np.linalg.norm(errors - np.median(errors, axis=1, keepdims=True), axis=2)
    before, fastica, *picard, own = np.c_[
        np.sqrt(np.mean(distances**2, axis=1)), np.median(distances, axis=1)
    ]
    return np.array([fastica, np.min(picard, axis=0), own]) / before


@click.command(help=__doc__)
@click.argument("recordings", type=click.Path(exists=True, path_type=Path))
@click.option("--seed", default=500)
def main(recordings: Path, seed: int) -> None:
    leads = wfdb.read_record(str(recordings / "instruments/s0010_re"), layout="uniform").signals.values
    vitals = [np.load(recordings / "body/vitals.npz")[name] for name in ("breath", "pulse")]
    cases = {
        "a hum, from a 15-lead ECG": partial(hummed_ecg, leads, 1),
        "a hum whose phase differs between the leads": partial(hummed_ecg, leads, 2),
        "breath, from a linear mixture with a pulse": partial(mixed_vitals, vitals, signals.mixed),
        "breath, behind two nonlinear sensors": partial(mixed_vitals, vitals, signals.compressed),
    }
    print("| removed | FastICA | Picard | streambss |\n" + "|---" * 4 + "|")
    with warnings.catch_warnings(action="ignore"):
        for name, make in cases.items():
            medians = np.median(
                [shares_left(*make(np.random.default_rng(seed + k))) for k in range(SEEDS)], 0
            )
            print(f"| {name} |", *(f"{rms:.1%} ({usual:.1%}) |" for rms, usual in medians), flush=True)


if __name__ == "__main__":
    main()
