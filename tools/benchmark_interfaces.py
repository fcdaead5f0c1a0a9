"""Time every mode through each interface, as Markdown tables. Linux only; about 15 minutes.

    python tools/benchmark_interfaces.py [blocks] [commands] [jobs] [large] [starting] [twenty]

Figures are times real time unless they have a unit, from single runs.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
import soxr

import streambss
from streambss.synth import signals
from streambss.synth.scenes import make_scene

STREAMBSS = [sys.executable, "-m", "streambss"]
# The scene, and the usual length of a recording in seconds.
SCENES = {
    "spectral": ("voices", 120),
    "sensors": ("sensors", 120),
    "room": ("sounds-room", 30),
    "waveform": ("sounds-wrung", 30),
}
INPUTS = [
    (mode, rate_hz) for mode in SCENES for rate_hz in ([100] if mode == "sensors" else [16_000, 48_000])
]
STREAMS, LIVE_S = 20, 90
CAP_CHANNELS, CAP_HZ, JOB_SECONDS = 32, 250, (60, 1200)


@cache
def samples_of(mode: str, rate_hz: int, seconds: int) -> np.ndarray:
    scene = make_scene(SCENES[mode][0], seconds=seconds, seed=800)
    return soxr.resample(scene.samples, scene.rate_hz, rate_hz) if rate_hz != scene.rate_hz else scene.samples


def recording(folder: Path, mode: str, rate_hz: int, seconds: int) -> Path:
    soundfile.write(path := folder / f"{mode}.wav", samples_of(mode, rate_hz, seconds), rate_hz, "FLOAT")
    return path


def start(*arguments: object, **options: object) -> subprocess.Popen:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([*STREAMBSS, *map(str, arguments)], **(quiet | options))


def seconds_for(*commands: tuple) -> float:
    """Run side by side, until all have ended."""
    began = time.perf_counter()
    if any([process.wait() for process in [start(*command) for command in commands]]):  # noqa: C419
        raise RuntimeError(f"one of these failed: {commands}")
    return time.perf_counter() - began


def table(*heads: str) -> Callable[..., None]:
    print("\n| " + " | ".join(heads) + " |\n" + "|---" * len(heads) + "|")
    return lambda *cells: print(
        "| " + " | ".join(f"{c:.0f}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True
    )


def blocks(_: Path) -> None:
    """`process` on a settled stream. A block of one sample is timed between rebuilds."""
    row = table("mode", "Hz", "1 sample", "10 ms", "1 s", "1 min")
    for mode, rate_hz in INPUTS:
        heard_s, settled = SCENES[mode][1], streambss.Separator(rate_hz=rate_hz, mode=mode)
        heard, later = np.split(samples_of(mode, rate_hz, heard_s + 60), [heard_s * rate_hz])
        settled.process(heard)
        taken = []
        for size, count in (1, 200), (rate_hz // 100, 6000), (rate_hz, 60), (60 * rate_hz, 1):
            separator, pieces, times = deepcopy(settled), np.split(later[: size * count], count), []
            for piece in pieces:
                began = time.perf_counter()
                separator.process(piece)
                times.append(time.perf_counter() - began)
            taken.append(f"{1e6 * np.median(times):.0f} µs" if count == 200 else 60 / sum(times))
        row(f"`{mode}`", rate_hz, *taken)


def commands(folder: Path) -> None:
    """Whole commands, with their start, on 10 s, the usual length and ten times that."""
    row = table("mode", "Hz", "`separate`", "`replay` to `subscribe`", "`send` to `listen`, usual length")
    endpoint, out = f"ipc://{folder}/out", ("--out", folder / "out.wav", "--overwrite")
    for mode, rate_hz in INPUTS:
        paces: list[list[str]] = [[], []]
        for seconds in 10, 10 * SCENES[mode][1], SCENES[mode][1]:
            path, fast = recording(folder, mode, rate_hz, seconds), ("--speed", "max", "--wait-for", 1)
            replaying = ("replay", path, "--mode", mode, *fast, "--publish", endpoint)
            paces[0].append(f"{seconds / seconds_for(('separate', path, '--mode', mode, *out)):.0f}")
            paces[1].append(f"{seconds / seconds_for(replaying, ('subscribe', endpoint, *out)):.0f}")
        listening = ("listen", "--from", f"{endpoint}-in", "--mode", mode, "--publish", endpoint)
        live = seconds / seconds_for(("send", path, *fast, "--publish", f"{endpoint}-in"), listening)
        row(f"`{mode}`", rate_hz, *(", ".join(own[k] for k in (0, 2, 1)) for own in paces), f"{live:.0f}")


def write_electrodes(folder: Path, seconds: int) -> None:
    """Swelling noises and a hum, as `cap.csv` and `cap.edf`."""
    import edfio

    rng, time_s = np.random.default_rng(800), np.arange(seconds * CAP_HZ) / CAP_HZ
    sources = np.c_[
        signals.swelling(rng, len(time_s), CAP_CHANNELS - 1), 5 * np.sin(2 * np.pi * 50.02 * time_s)
    ]
    samples, names = (
        sources @ rng.standard_normal((CAP_CHANNELS,) * 2),
        [f"E{k}" for k in range(CAP_CHANNELS)],
    )
    header = ",".join(["time_s", *names])
    np.savetxt(folder / "cap.csv", np.c_[time_s, samples], "%.8g", ",", header=header, comments="")
    edfio.Edf(
        [edfio.EdfSignal(own, CAP_HZ, label=name) for own, name in zip(samples.T, names, strict=True)]
    ).write(folder / "cap.edf")


def write_recorders(folder: Path, seconds: int) -> None:
    """A room's two microphones as `a.wav` and `b.wav`, which starts 2 s later and runs 100 ppm fast."""
    first, second = samples_of("room", 16_000, seconds).T
    soundfile.write(folder / "a.wav", first, 16_000)
    soundfile.write(folder / "b.wav", soxr.resample(second[32_000:], 16_000, 16_001.6), 16_000)


def jobs(folder: Path) -> None:
    """Whole commands in seconds, with their start, on a short and a long input."""
    csv, edf, model, endpoint = (
        folder / "cap.csv",
        folder / "cap.edf",
        folder / "model",
        f"ipc://{folder}/out",
    )
    frozen, fast = ("--model", model, "--freeze", "--remove", "A"), ("--speed", "max", "--wait-for", 1)

    def out(name: str) -> tuple:
        return "--out", folder / name, "--overwrite"

    commands = {
        "`separate` an EDF, with `--report`": [
            ("separate", edf, "--report", folder / "cap.html", "--save-model", model, "--overwrite")
        ],
        "`separate --remove`, EDF to EDF": [("separate", edf, "--remove", "A", *out("out.edf"))],
        "`separate --remove`, CSV to CSV": [("separate", csv, "--remove", "A", *out("out.csv"))],
        "`replay --remove` to `subscribe`": [
            ("replay", edf, *frozen, *fast, "--publish", endpoint),
            ("subscribe", endpoint, *out("out.csv")),
        ],
        "`send` to `listen --remove`": [
            ("send", edf, *fast, "--publish", f"{endpoint}-in"),
            ("listen", "--from", f"{endpoint}-in", *frozen, "--publish", endpoint, *out("out.csv")),
        ],
        "`separate` two recorders, to a FLAC for each talker": [
            ("separate", folder / "a.wav", folder / "b.wav", *out("{name}.flac"))
        ],
    }
    taken = []
    for seconds in JOB_SECONDS:
        write_electrodes(folder, seconds)
        write_recorders(folder, seconds)
        taken.append([f"{seconds_for(*together):.1f} s" for together in commands.values()])
    row = table("job", *(f"{seconds // 60} min" for seconds in JOB_SECONDS))
    for cells in zip(commands, *taken, strict=True):
        row(*cells)


def large(folder: Path) -> None:
    """`separate` on ten hours from a pipe."""
    data, form = (
        samples_of("spectral", 16_000, 1200).astype("<f4").tobytes(),
        "--raw f32le --rate 16000 --channels 1",
    )
    began, engine = (
        time.perf_counter(),
        start("separate", "-", *form.split(), "--out", folder / "large.csv", stdin=subprocess.PIPE),
    )
    with engine.stdin as pipe:
        pipe.writelines([data] * 30)
    while engine.poll() is None:
        status = Path(f"/proc/{engine.pid}/status").read_text().partition("VmHWM:")[2]
        if status:
            peak_mb = int(status.split()[0]) / 1000
        time.sleep(0.1)
    taken_s = time.perf_counter() - began
    print(f"\nseparate on {30 * len(data) / 1e9:.1f} GB: {taken_s:.0f} s, in {peak_mb:.0f} MB")


def starting(folder: Path) -> None:
    print(f"\n--help: {np.median([seconds_for(('--help',)) for _ in range(5)]):.2f} s")
    row, endpoint = (
        table("mode", "first row from a saved model", "compiling, in a first run"),
        f"ipc://{folder}/out",
    )
    for mode, rate_hz in dict(reversed(INPUTS)).items():
        path, model = recording(folder, mode, rate_hz, 30), folder / "model"
        learning = ("separate", path, "--mode", mode, "--save-model", model, "--overwrite")
        began = time.perf_counter()
        start(*learning, env=os.environ | {"NUMBA_CACHE_DIR": str(folder / mode)}).wait()
        compiling_s = time.perf_counter() - began - seconds_for(learning)
        began, engine = time.perf_counter(), start("replay", path, "--model", model, "--publish", endpoint)
        next(
            message for message in streambss.subscribe(endpoint) if isinstance(message, streambss.Trajectory)
        )
        row(f"`{mode}`", f"{time.perf_counter() - began:.1f} s", f"{compiling_s:.0f} s")
        engine.terminate()
        engine.wait()


def twenty(folder: Path) -> None:
    """From a cold start, all at once. One subscriber follows the last engine."""
    origin, path = f"ipc://{folder}/in", recording(folder, "spectral", 16_000, LIVE_S)
    listen = partial(
        start, "listen", "--from", origin, "--json", stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    engines = [listen("--publish", f"ipc://{folder}/{k}") for k in range(STREAMS)]
    sender = start("send", path, "--publish", origin, "--wait-for", STREAMS)
    messages = streambss.subscribe(f"ipc://{folder}/{STREAMS - 1}", sources="A")
    lags = np.array([time.perf_counter() - m.time_s for m in messages if isinstance(m, streambss.Trajectory)])
    found = [json.loads(engine.communicate()[0]) for engine in engines]
    sender.wait()
    lags = 1000 * (lags - lags.min())
    print(
        f"\n{STREAMS} streams of {min(own['seconds'] for own in found):.0f} s: "
        f"{sum(own['dropped_samples'] for own in found)} samples dropped, "
        f"{sum(own['verdict'] == 'separable' for own in found)} separable; "
        f"rows later than the promptest by {np.median(lags):.0f} ms, "
        f"and {np.quantile(lags, 0.99):.0f} ms at p99"
    )


BENCHMARKS = {run.__name__: run for run in (blocks, commands, jobs, large, starting, twenty)}

if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[name](Path(scratch))
