"""Scenes, commands and sockets that several test files use."""

import hashlib
import json
import os
import pickle
import re
import subprocess
import sys
from collections import defaultdict
from functools import cache, wraps
from pathlib import Path

import numpy as np
import pytest
import soundfile
from filelock import FileLock

import forked
from streambss import Separator
from streambss.methods.states.features.segments import Segments
from streambss.synth.mixing import sensor_array
from streambss.synth.scenes import make_scene
from streambss.synth.score import clarity_db, sound_score

PATIENCE_S = 120  # a test that waits this long has hung
STREAMBSS = [sys.executable, "-m", "streambss"]
COPY_TO_PIPE = [sys.executable, "-c", "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read())"]
PLAIN_SUBSCRIBER = [sys.executable, Path(__file__).with_name("plain_subscriber.py")]
RECORDINGS = Path(__file__).parents[2] / "shared" / "recordings"

needs_recordings = pytest.mark.skipif(not RECORDINGS.is_dir(), reason="needs ../shared/recordings")
unix_only = pytest.mark.skipif(os.name != "posix", reason="needs Unix sockets and signals")


def shared(make):
    """Compute each result once for the whole run, whichever worker asks first. Each caller gets a copy."""

    @wraps(make)
    def load(*arguments, **options):
        key = re.sub(" at 0x[0-9a-f]+", "", repr((make.__module__, make.__name__, arguments, options)))
        path = Path(os.environ["STREAMBSS_TEST_CACHE"]) / hashlib.sha256(key.encode()).hexdigest()
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                path.write_bytes(pickle.dumps(make(*arguments, **options)))
        return pickle.loads(path.read_bytes())

    return load


@cache
def scene(name, seconds, seed=0):
    made = make_scene(name, seconds=seconds, seed=seed)
    made.samples.flags.writeable = False
    return made


def states(name, seconds, seed=0):
    """A scene's hidden states at 100 Hz."""
    return make_scene(name, seconds=seconds, seed=seed).truth(np.arange(100 * seconds) / 100)


@cache
def third_joins():
    """Sensors that see two sources for 60 s and then three."""
    truth = np.c_[states("sensors", 130), states("sensors", 130, seed=1)[:, 0]]
    truth[:6000, 2] = -0.3
    return sensor_array(np.random.default_rng(0), truth, 12)


@shared
def streamed(name, seconds, until_s=None):
    """A separator that has heard a scene, or its beginning, with the defaults."""
    made = scene(name, seconds)
    separator = Separator(rate_hz=made.rate_hz)
    separator.process(made.samples[: until_s and round(until_s * made.rate_hz)])
    return separator


def speech(name, seconds):
    """With a peak of 1."""
    wave = soundfile.read(RECORDINGS / "speech" / f"{name}.flac", frames=round(seconds * 16_000))[0]
    return wave / np.abs(wave).max()


def listened(separator, samples, block=1600):
    """All the rows by source name, aligned with the samples, and the verdict after each block."""
    chunks = [
        *map(separator.process, np.split(samples, range(block, len(samples), block))),
        separator.flush(),
    ]
    sounds = defaultdict(lambda: np.zeros(len(samples)))
    for chunk in chunks:
        for name, _, sigma in chunk.by_source():
            sounds[name][np.rint(chunk.time_s * separator.settings.rate_hz).astype(int)] = sigma[:, 0]
    return np.column_stack([sounds[name] for name in sorted(sounds)]), [chunk.verdict for chunk in chunks]


def during(start_s, end_s=None):
    return slice(round(start_s * 16_000), end_s and round(end_s * 16_000))


def score_db(sounds, made, part, mode="room"):
    """Of a scene's sounds over that part of it. In a room, early echo is forgiven and late echo is not."""
    return clarity_db(sounds, made.dry[part]) if mode == "room" else sound_score(sounds, made.waves[part])


def unbroken(values):
    return Segments(np.ascontiguousarray(values), np.zeros(len(values), np.int64))


def joined(chunks):
    chunks = [chunk for chunk in chunks if chunk.sources]  # before any are found, σ has no columns
    return np.concatenate([c.time_s for c in chunks]), np.concatenate([c.sigma for c in chunks])


def read_csv(path):
    table = np.genfromtxt(path, delimiter=",", skip_header=1, ndmin=2)
    return table[:, 0], table[:, 1:]


def started(*arguments, program=STREAMBSS, cwd=None, **options):
    """A running command. Any further option of `Popen` gives it a new interpreter in place of a fork."""
    arguments = list(map(str, arguments))
    if forked.IS_POSSIBLE and program is STREAMBSS and not options:
        return forked.Command(arguments, cwd)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.Popen([*program, *arguments], cwd=cwd, **options)


def run(*arguments, **options):
    with started(*arguments, **options) as process:
        try:
            texts = process.communicate(timeout=PATIENCE_S)
        finally:
            process.kill()
    return subprocess.CompletedProcess(arguments, process.returncode, *texts)


def summary(*arguments, **options):
    done = run(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_refused(done, *words):
    assert done.returncode != 0
    (line,) = (line for line in done.stderr.splitlines() if not line.startswith("compiling"))
    assert all(word in line for word in words), line


def wait_for_line(process, text):
    """The first line of standard error that holds `text`."""
    seen = []
    for line in process.stderr:
        if text in line:
            return line
        seen.append(line)
    pytest.fail(f"the command ended without saying {text!r}: {''.join(seen)}")
