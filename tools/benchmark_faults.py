"""What a disturbance costs each mode, and how soon a new mixing is learnt; as Markdown tables.

    python tools/benchmark_faults.py [FIRST_SEED]

About four minutes on two cores. A stream is *good* over a window in which the worse source has a rank
correlation of 0.98, or 10 dB. Each figure is the median of three seeds, in seconds until the end of the
first good window. After a disturbance, the names and directions must be those from before it.
"""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from streambss import Separator
from streambss.synth.mixing import AUDIO_HZ, Tract, voice
from streambss.synth.motion import course, together, unrelated
from streambss.synth.scenes import Scene, make_scene
from streambss.synth.score import pair_up, sound_score

SCENES = {"spectral": "voices", "sensors": "sensors", "waveform": "sounds-saturated", "room": "sounds-room"}
HEARD_S = {"spectral": 200, "sensors": 200, "waveform": 30, "room": 30}
AFTER_S, WINDOW_S, SEEDS = 60, 3, 3
OTHER_TRACTS = (
    Tract(120, gain=(2.0, 1.0), formant_hz=(800, 1700), decay_per_s=(900, 1200)),
    Tract(190, gain=(1.0, 1.8), formant_hz=(3000, 5200), decay_per_s=(1300, 1900)),
)


def noise(scene: Scene, seconds: float, level: float) -> np.ndarray:
    shape = (max(3, round(seconds * scene.rate_hz)), scene.samples.shape[1])
    return level * scene.samples.std(axis=0) * np.random.default_rng(0).standard_normal(shape)


def clipped(scene: Scene, seconds: float) -> np.ndarray:
    return scene.samples[: round(seconds * scene.rate_hz)].clip(
        *np.quantile(scene.samples, [0.15, 0.85], axis=0)
    )


# What is put into the stream, and the gain from then on.
DISTURBANCES: dict[str, tuple[Callable[[Scene], np.ndarray], float]] = {
    "3 min of zeros": (partial(noise, seconds=180, level=0), 1),
    "3 min of faint noise": (partial(noise, seconds=180, level=0.003), 1),
    "a bang": (partial(noise, seconds=0.3, level=30), 1),
    "10 s of clipping": (partial(clipped, seconds=10), 1),
    "10 s not finite": (partial(noise, seconds=10, level=np.nan), 1),
    "gain −10 dB": (lambda scene: scene.samples[:0], 10**-0.5),
    "gain +3 dB": (lambda scene: scene.samples[:0], 10**0.15),
}


def separator_for(scene: Scene, mode: str) -> Separator:
    """A room's truth is each talker as the first microphone heard them."""
    return Separator(rate_hz=scene.rate_hz, mode=mode, as_heard_at=1 if mode == "room" else None)


def follow(separator: Separator, scene: Scene, start_s: int, end_s: int, gain: float = 1) -> list[tuple]:
    """For each second: its number, whether its window was good, the names and signs, and the verdict."""
    rate, chunks, found = round(scene.rate_hz), [], []
    offset_s = start_s - separator.samples_seen / rate
    for second in range(start_s, end_s):
        chunks.append(separator.process(gain * scene.samples[second * rate : (second + 1) * rate]))
        window, is_good, who = chunks[-WINDOW_S:], False, None
        if len(window) == WINDOW_S and all(len(c.time_s) and c.sources == scene.sources for c in window):
            time_s, sigma = (np.concatenate([chunk[k] for chunk in window]) for k in (0, 1))
            truth = scene.truth(time_s + offset_s)
            columns, correlations = pair_up(sigma, truth)
            is_good = min(abs(correlations)) > 0.98 if scene.waves is None else sound_score(sigma, truth) > 10
            who = [
                (window[-1].names[k], sign) for k, sign in zip(columns, np.sign(correlations), strict=True)
            ]
        found.append((second + 1 - start_s, is_good, who, separator.verdict))
    return found


def first(found: list[tuple], holds: Callable[..., bool]) -> float:
    return next((second for second, *state in found if holds(*state)), np.inf)


def disturbed(mode: str, name: str, seed: int) -> float:
    heard_s, (insert, gain) = HEARD_S[mode], DISTURBANCES[name]
    scene = make_scene(SCENES[mode], seconds=heard_s + AFTER_S, seed=seed)
    separator = separator_for(scene, mode)
    before = follow(separator, scene, 0, heard_s)[-1][2]
    separator.process(insert(scene))
    return first(
        follow(separator, scene, heard_s, heard_s + AFTER_S, gain),
        lambda good, who, _: good and who == before,
    )


def remixed(mode: str, seed: int) -> list[float]:
    """From cold: good, and separable. After the change: the verdict's drop, good, and separable."""
    old = make_scene(SCENES[mode], seconds=HEARD_S[mode], seed=seed)
    new = make_scene(
        "sounds-wrung" if mode == "waveform" else SCENES[mode], seconds=2 * AFTER_S, seed=seed + 50
    )
    if mode == "spectral":
        courses = [course(unrelated, np.random.default_rng([seed, k]), 2 * AFTER_S) for k in range(2)]
        wave = sum(
            voice(tract, states, 2 * AFTER_S) for tract, states in zip(OTHER_TRACTS, courses, strict=True)
        )
        new = Scene(0.1 * wave[:, None], AUDIO_HZ, together(courses), (1, 1))
    cold, warm = (separator_for(old, mode) for _ in range(2))
    warm.process(old.samples)
    runs = [follow(separator, new, 0, 2 * AFTER_S) for separator in (cold, warm)]
    dropped = first(runs[1], lambda *state: state[2] != "separable")
    times = [
        (first(run, lambda good, *_: good), first(run[skipped:], lambda *state: state[2] == "separable"))
        for run, skipped in zip(runs, (0, int(min(dropped, 999))), strict=True)
    ]
    return [*times[0], dropped, *times[1]]


def main(first_seed: str = "700") -> None:
    seeds = range(int(first_seed), int(first_seed) + SEEDS)
    with ProcessPoolExecutor(2) as pool:
        print("| after |", *(f"`{mode}` |" for mode in SCENES), "\n" + "|---" * 5 + "|")
        for name in DISTURBANCES:
            jobs = [pool.map(partial(disturbed, mode, name), seeds) for mode in SCENES]
            print(f"| {name} |", *(f"{np.median(list(job)):.0f} |" for job in jobs), flush=True)
        print(
            "\n| mode | cold: good | `separable` | changed: verdict drops | good | `separable` |\n"
            + "|---" * 6
            + "|"
        )
        for mode, job in [(mode, pool.map(partial(remixed, mode), seeds)) for mode in SCENES]:
            print(
                f"| `{mode}` |", *(f"{seconds:.0f} |" for seconds in np.median(list(job), axis=0)), flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
