"""Time streambss beside its peers on one core. Linux only; about 6 minutes.

    python tools/benchmark_speed.py [process] [separate] [replay] [latency] [room] [waveform]

Imports and compilation are excluded on both sides.
"""

import io
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
import soxr
from threadpoolctl import threadpool_limits

import streambss
from streambss.cli.main import streambss as command_line
from streambss.io.network.publisher import publishing
from streambss.io.sources.recordings import open_input
from streambss.io.sources.source import TableOptions
from streambss.runtime.pacing import paced
from streambss.runtime.pipeline import Pipeline
from streambss.runtime.worker import Worker
from streambss.synth.scenes import make_scene, room

RATE_HZ = 16_000
BLOCK = RATE_HZ // 100
LONG_S = 16 * 60
SOUND_S = 40
REPEATS = 3


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians(*works: Callable[[], object]) -> np.ndarray:
    """Taken in turns, so that a slow spell of the machine falls on all. The first round warms up."""
    return np.median([[seconds(work) for work in works] for _ in range(1 + REPEATS)][1:], axis=0)


def run_command(*arguments: object) -> None:
    with redirect_stderr(io.StringIO()):
        command_line.main(list(map(str, arguments)), standalone_mode=False)


def time_process(recording: Path) -> None:
    import peers

    wave = soundfile.read(recording, 120 * RATE_HZ, dtype="float32")[0]
    start = 60 * RATE_HZ
    separator = streambss.Separator(rate_hz=RATE_HZ)
    separator.process(wave[:start])
    xsfa = peers.fit_xsfa(peers.log_mel(wave[:start], RATE_HZ))

    def ours(end: int) -> object:
        return separator.process(wave[end - BLOCK : end])

    def theirs(end: int) -> object:
        return xsfa(peers.log_mel(wave[end - 3 * BLOCK - 1 : end], RATE_HZ))  # the two windows of one row

    times: dict[Callable, list[float]] = {ours: [], theirs: []}
    for ends in np.arange(start + BLOCK, len(wave) + 1, BLOCK).reshape(-1, 500).tolist():
        for work, taken in times.items():
            taken += [seconds(lambda: work(end)) for end in ends]  # noqa: B023 (called at once)
    own, peer = (1e6 * np.median(taken) for taken in times.values())
    text = f"process, 10 ms block: {own:.0f} µs; librosa + xSFA {peer:.0f} µs; {peer / own:.1f}x"
    print(text, flush=True)


def time_separate(recording: Path) -> None:
    import peers

    out = recording.with_name("out.csv")
    own, peer = medians(
        lambda: run_command("separate", recording, "--out", out, "--overwrite"),
        lambda: peers.fit_xsfa(peers.log_mel(*soundfile.read(recording, dtype="float32"))),
    )
    text = f"separate, 16 min: {own:.2f} s; librosa + xSFA fit {peer:.2f} s; {peer / own:.1f}x"
    print(text, flush=True)


def time_replay(recording: Path) -> None:
    endpoint = f"ipc://{recording.with_name('replay')}"
    (own,) = medians(lambda: run_command("replay", recording, "--speed", "max", "--publish", endpoint))
    text = f"replay --speed max, 16 min: {own:.2f} s; {LONG_S / own:.0f}x real time"
    print(text, flush=True)


def _stream(samples: np.ndarray, rate_hz: int, mode: str) -> None:
    """Blind, from a cold start, in blocks of 10 ms."""
    separator = streambss.Separator(rate_hz=rate_hz, mode=mode)
    for start in range(0, len(samples), rate_hz // 100):
        separator.process(samples[start : start + rate_hz // 100])


def _print_pace(samples: np.ndarray, rate_hz: int, mode: str) -> None:
    (own,) = medians(partial(_stream, soxr.resample(samples, RATE_HZ, rate_hz), rate_hz, mode))
    print(f"{mode}, {samples.shape[1]} channels at {rate_hz} Hz: {SOUND_S / own:.1f}x real time", flush=True)


def time_room(_: Path) -> None:
    import peers

    for microphones in 2, 4:
        samples = room(2, microphones, np.random.default_rng(700), SOUND_S).samples
        live, whole, peer = medians(
            partial(_stream, samples, RATE_HZ, "room"),
            lambda samples=samples: list(streambss.Separator(rate_hz=RATE_HZ).process_whole(samples)),
            lambda samples=samples: peers.auxiva(peers.dereverberated(samples), 2, 4096),
        )
        text = f"room, {microphones} channels, {SOUND_S} s: live {live:.2f} s, whole {whole:.2f} s"
        print(f"{text}; WPE + AuxIVA {peer:.2f} s; {peer / live:.1f}x", flush=True)
    for rate_hz in RATE_HZ, 48_000:
        _print_pace(room(3, 8, np.random.default_rng(700), SOUND_S).samples, rate_hz, "room")


def time_waveform(_: Path) -> None:
    for kind, rate_hz in ("wrung", RATE_HZ), ("wrung", 48_000), ("three", RATE_HZ):
        _print_pace(make_scene(f"sounds-{kind}", seconds=SOUND_S, seed=700).samples, rate_hz, "waveform")


class TimedWorker(Worker):
    def __init__(self) -> None:
        super().__init__()
        self.busy: list[tuple[float, float]] = []

    def submit(self, *arguments):
        began = time.perf_counter()
        future = super().submit(*arguments)
        future.add_done_callback(lambda _: self.busy.append((began, time.perf_counter())))
        return future


def _receive(endpoint: str, results) -> None:
    """When each row's last source came in. The clock is common to all processes."""
    messages = streambss.subscribe(endpoint, timeout_s=60)
    results.send([(m.time_s, time.perf_counter()) for m in messages if getattr(m, "name", None) == "B"])


def _live_delays(
    recording: Path, separator: streambss.Separator, live_s: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each block's delay, and whether a rebuild was being started, run or adopted then."""
    endpoint = f"ipc://{recording.with_name('latency')}"
    results, sender = multiprocessing.Pipe(duplex=False)
    receiver = multiprocessing.get_context("spawn").Process(target=_receive, args=(endpoint, sender))
    receiver.start()
    first_block, arrivals = separator.samples_seen // BLOCK, []

    def noted(blocks):
        for block in blocks:
            arrivals.append(block.arrived)
            yield block

    excerpt = recording.with_name("excerpt.wav")
    soundfile.write(excerpt, *soundfile.read(recording, live_s * RATE_HZ, start=separator.samples_seen))
    with (
        open_input(str(excerpt), TableOptions()) as audio,
        publishing(endpoint) as publisher,
        TimedWorker() as worker,
    ):
        separator.executor = worker
        pipeline = Pipeline(separator, separator.prepare(1), publisher)
        publisher.wait_for(1)
        pipeline.run(noted(paced(audio, 1)))
        separator.executor = None
    time_s, received = np.array(results.recv()).T
    receiver.join()
    # A row at 0.015 + i / 100 s needs the samples up to the end of block i + 2.
    arrived = np.array(arrivals)[np.round(100 * time_s + 0.5).astype(int) - first_block]
    rebuilding = np.any(
        [(arrived > began - 0.01) & (arrived < ended + 0.02) for began, ended in worker.busy], 0
    )
    return received - arrived, rebuilding


def time_latency(recording: Path) -> None:
    """In real time: a cold start, where rebuilds are most frequent, and then with the store full."""
    cold, warm = (streambss.Separator(rate_hz=RATE_HZ) for _ in range(2))
    warm.process(soundfile.read(recording, 400 * RATE_HZ)[0])
    runs = [_live_delays(recording, cold, 60), _live_delays(recording, warm, 80)]
    delays, rebuilding = (np.concatenate(parts) for parts in zip(*runs, strict=True))
    median, overall, busy = 1e3 * np.array(
        [*np.quantile(delays, [0.5, 0.99]), np.quantile(delays[rebuilding], 0.99)]
    )
    text = (
        f"block to subscriber: median {median:.2f} ms, p99 {overall:.2f} ms of {len(delays)} blocks; "
        f"p99 {busy:.2f} ms of {rebuilding.sum()} during rebuilds"
    )
    print(text, flush=True)


BENCHMARKS = {
    "process": time_process,
    "separate": time_separate,
    "replay": time_replay,
    "latency": time_latency,
    "room": time_room,
    "waveform": time_waveform,
}


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # the worker and the subscriber inherit this
    with TemporaryDirectory() as folder, threadpool_limits(1):
        recording = Path(folder, "voices.wav")
        soundfile.write(recording, make_scene("voices", seconds=LONG_S, seed=1).samples, RATE_HZ, "PCM_16")
        for name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[name](recording)


if __name__ == "__main__":
    main()
