"""How often a profile is matched, and how closely, as a Markdown table. About three minutes on two cores.

    python tools/benchmark_calibration.py [FIRST_SEED]

The reference recording is another utterance, as long as the mixture. The engine learns the mixture blind,
as a whole recording, and its map is scored on the next minute. The error is the RMS of the worst coordinate,
as a share of its range. Exits 1 if any match is wrong.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from streambss import Separator, calibrate
from streambss.synth.motion import chase, orbit, ratchet, sawtooth, unrelated
from streambss.synth.references import among_sensors, among_voices

SEEDS = 8
SCORED_S = 60
WRONG = 0.15  # a mirrored or exchanged source is off by twice this
CASES = {
    "own voice; both reversible": (120, partial(among_voices, unrelated, unrelated, 0, unrelated)),
    "own voice; both sawtooth": (120, partial(among_voices, sawtooth, sawtooth, 0, sawtooth)),
    "a mimic; sawtooth beside reversible": (120, partial(among_voices, sawtooth, unrelated, 2, sawtooth)),
    "own sensors; a 2-D orbit": (600, partial(among_sensors, orbit, unrelated, True, orbit)),
    "own sensors; a 2-D ratchet": (600, partial(among_sensors, ratchet, unrelated, True, ratchet)),
    "other sensors; a 2-D chase": (600, partial(among_sensors, chase, unrelated, False, chase)),
    "control: a mimic; both reversible": (120, partial(among_voices, unrelated, unrelated, 2, unrelated)),
    "control: a mimic; both sawtooth": (120, partial(among_voices, sawtooth, sawtooth, 2, sawtooth)),
    "control: other sensors; a 2-D orbit": (600, partial(among_sensors, orbit, unrelated, False, orbit)),
    "control: another motion": (120, partial(among_voices, unrelated, unrelated, 2, sawtooth)),
}


def trial(name: str, seed: int) -> tuple[str, int, float]:
    seconds, make = CASES[name]
    mixture, take = make(np.random.default_rng(seed), seconds + SCORED_S, seconds)
    time_s = np.arange(100 * seconds) / 100
    profile = calibrate(
        take.samples, rate_hz=take.rate_hz, time_s=time_s, states=take.truth(time_s), name="it"
    )
    separator, size = Separator(rate_hz=mixture.rate_hz, profiles=[profile]), len(profile.coordinates)
    heard, later = np.split(mixture.samples, [round(seconds * mixture.rate_hz)])
    separator.process_whole(heard)
    chunk = separator.transform(later)
    true = mixture.truth(seconds + chunk.time_s)[:, :size]
    found = next((values for own, _, values in chunk.by_source() if own == "it"), np.nan)
    error = (np.sqrt(np.mean((found - true) ** 2, axis=0)) / np.ptp(true, axis=0)).max()
    return separator.calibrations["it"].status, error


def main(first_seed: str = "700") -> int:
    print(
        "| reference and mixture | heard | matched | ambiguous | unmatched | median error | worst |\n"
        + "|---" * 7
        + "|"
    )
    failed = False
    with ProcessPoolExecutor(2) as pool:
        for name, (seconds, _) in CASES.items():
            seeds = range(int(first_seed), int(first_seed) + SEEDS)
            statuses, errors = zip(*pool.map(partial(trial, name), seeds), strict=True)
            counts = [f"{statuses.count(status)} |" for status in ("matched", "ambiguous", "unmatched")]
            matched = [error for error in errors if np.isfinite(error)]
            figures = f"{np.median(matched):.1%} | {max(matched):.1%} |" if matched else "| |"
            print(f"| {name} | {seconds // 60} min |", *counts, figures, flush=True)
            failed |= max(matched, default=0) > WRONG
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
