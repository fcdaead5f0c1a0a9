import os

# The workers already fill the cores, so BLAS threads would only spin. This must come before NumPy.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import compileall
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import settings
from scipy.signal import fftconvolve

import streambss
from streambss import Separator
from support import RECORDINGS, scene, speech, started

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    """Fill Numba's cache once. A stream in real time would otherwise be over before its first rebuild."""
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(streambss.__path__[0], quiet=2)  # also under PYTHONDONTWRITEBYTECODE
        cache = tempfile.TemporaryDirectory()  # for `support.shared`; the workers inherit its name
        session.config.add_cleanup(cache.cleanup)
        os.environ["STREAMBSS_TEST_CACHE"] = cache.name
        with ProcessPoolExecutor(2) as pool:
            list(pool.map(compile_kernels, ["sounds-room", "voices", "sounds-wrung"]))


def compile_kernels(name):
    separator = Separator(rate_hz=16_000, mode="waveform" if name == "sounds-wrung" else None)
    separator.process(scene(name, 9 if name == "voices" else 5).samples)


@pytest.fixture(autouse=True)
def runtime_folder(monkeypatch):
    """Keeps the default endpoint away from any real engine. Socket paths must be short."""
    with tempfile.TemporaryDirectory(prefix="bss") as folder:
        monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
        yield Path(folder)


@pytest.fixture(autouse=True)
def no_rebuild_fails(caplog):
    """The engine outlives a failed rebuild, and a test would too."""
    yield
    assert not [record for record in caplog.get_records("call") if "rebuild failed" in record.message]


@pytest.fixture
def endpoint(runtime_folder):
    return f"ipc://{runtime_folder}/test"


@pytest.fixture(scope="session")
def voices_wav(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "voices.wav"
    soundfile.write(path, scene("voices", 60).samples, 16_000, "PCM_16")
    return path


@pytest.fixture
def start():
    """Start a command, by default one of ours. Whatever still runs is killed after the test."""
    with ExitStack() as stack:

        def start_one(*arguments, **options):
            process = stack.enter_context(started(*arguments, **options))
            stack.callback(process.kill)
            return process

        yield start_one


@pytest.fixture
def tiny(monkeypatch):
    """The folder of openai/whisper-tiny."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    if all(map(find_spec, ["torch", "transformers", "silero_vad"])):
        from huggingface_hub import try_to_load_from_cache

        if isinstance(weights := try_to_load_from_cache("openai/whisper-tiny", "model.safetensors"), str):
            return Path(weights).parent
    give_up = pytest.fail if os.environ.get("STREAMBSS_REQUIRE_WHISPER") else pytest.skip
    return give_up("needs the whisper extra, and `hf download openai/whisper-tiny`")


@pytest.fixture
def meeting(tmp_path):
    """In a measured room, one reader speaks from 0 to 8 s, and the other from 6 to 14 s."""
    waves = np.array(
        [
            np.roll(np.pad(speech(name, 8), (0, 96_000)), 96_000 * k)
            for k, name in enumerate(["libri_19_f", "libri_26_m"])
        ]
    )
    responses = np.load(RECORDINGS / "rooms/measured.npz")["head"][[4, 8]]
    sound = fftconvolve(waves[:, None], responses, axes=2).sum(axis=0).T
    soundfile.write(tmp_path / "meeting.wav", 0.5 * sound / np.abs(sound).max(), 16_000)
    return tmp_path / "meeting.wav"
