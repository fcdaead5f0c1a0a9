"""Days of stream at full speed, through `replay` and a subscriber. Linux only; about 15 minutes.

    python tools/benchmark_soak.py [MODE ...]

A scene longer than any store is piped in again and again. Early is the second eighth of the stream, and
late the last. Every half minute is scored, with the order and the signs that the sources had early.
Exits 1 if memory grows by 5% or passes 400 MB, the pace falls by a fifth, or the late error is 1.5 times
the early one, or if a source is ever exchanged or flipped.
"""

import subprocess
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import streambss
from streambss.synth.scenes import Scene, make_scene
from streambss.synth.score import pair_up

# The scene, its length in seconds, and the stream's in hours.
RUNS = {
    "spectral": ("voices", 1800, 24),
    "sensors": ("sensors", 900, 2),
    "room": ("sounds-room", 300, 2),
    "waveform": ("sounds-saturated", 300, 2),
}
SPAN_S = 30
MOST_MB = 400


def feed(engine: subprocess.Popen, scene: Scene, repeats: int) -> None:
    data = scene.samples.astype("<f4").tobytes()
    with engine.stdin as pipe:
        pipe.writelines(data for _ in range(repeats))


def megabytes(pid: int, kind: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{kind}:")[2].split()[0]) / 1000


def spans(endpoint: str):
    """Each whole span's instants and σ, after the first two."""
    parts, end_s = {"A": [], "B": []}, 3 * SPAN_S
    for message in streambss.subscribe(endpoint, timeout_s=120):
        if isinstance(message, streambss.Trajectory) and message.time_s >= 2 * SPAN_S:
            parts[message.name].append(message)
            if message.name == "B" and message.time_s >= end_s:
                sigma = np.hstack([np.vstack([part.sigma for part in own]) for own in parts.values()])
                time_s, step = np.concatenate([part.times_s for part in parts["B"]]), 1 + len(sigma) // 20_000
                yield time_s[::step], sigma[::step]
                parts, end_s = {"A": [], "B": []}, end_s + SPAN_S


def soak(mode: str, endpoint: str) -> bool:
    name, scene_s, hours = RUNS[mode]
    scene = make_scene(name, seconds=scene_s, seed=700)
    form = f"--raw f32le --rate {scene.rate_hz} --channels {scene.samples.shape[1]} --mode {mode}"
    form += " --as-heard-at 1" if mode == "room" else ""  # as the truth is
    command = [
        sys.executable,
        "-m",
        "streambss",
        "replay",
        "-",
        *form.split(),
        "--speed",
        "max",
        "--wait-for",
        "1",
    ]
    engine = subprocess.Popen(
        [*command, "--publish", endpoint], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    threading.Thread(target=feed, args=(engine, scene, hours * 3600 // scene_s)).start()
    figures, identities = [], set()
    for time_s, sigma in spans(endpoint):
        columns, correlations = pair_up(sigma, scene.truth(time_s % scene_s))
        identities.add((*columns, *np.sign(correlations)))
        memory = [megabytes(engine.pid, kind) for kind in ("VmRSS", "VmHWM")]
        figures.append([time.perf_counter(), *memory, 1 - np.abs(correlations).min()])
    eighths = np.array_split(np.array(figures), 8)
    early, late = (
        (SPAN_S * (len(part) - 1) / np.ptp(part[:, 0]), np.median(part[:, 1]), np.median(part[:, 3]))
        for part in (eighths[1], eighths[-1])
    )
    peak_mb, changes = figures[-1][2], len(identities) - 1
    print(
        f"| `{mode}` | {hours} h | {early[0]:.0f}, {late[0]:.0f} | "
        f"{early[1]:.0f}, {late[1]:.0f}, {peak_mb:.0f} | "
        f"{early[2]:.4f}, {late[2]:.4f} | {changes} |",
        flush=True,
    )
    is_steady = late[0] > 0.8 * early[0] and late[1] < 1.05 * early[1] and late[2] < 1.5 * early[2]
    return engine.wait() == 0 and is_steady and peak_mb < MOST_MB and not changes


def main(*modes: str) -> int:
    print(
        "| mode | stream | times real time | MB, and the peak | error | swaps and flips |\n"
        + "|---" * 6
        + "|"
    )
    with TemporaryDirectory() as folder:
        held = [soak(mode, f"ipc://{folder}/out") for mode in modes or RUNS]
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
