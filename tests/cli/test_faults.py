import os
import runpy
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

import streambss
from streambss import Separator, Trajectory, subscribe
from support import PATIENCE_S, assert_refused, run, scene, summary, unix_only, wait_for_line

pytestmark = unix_only


@pytest.mark.long
def test_kill_9_leaves_a_checkpoint_and_whole_output_and_no_orphan(tmp_path, start):
    soundfile.write(tmp_path / "in.wav", scene("sounds-room", 30).samples, 16_000)
    files = ["--out", tmp_path / "out.wav", "--save-model", tmp_path / "model"]
    replay = start("replay", tmp_path / "in.wav", "--speed", 2, "--wait-for", 1, *files)
    rows = (message for message in subscribe(timeout_s=PATIENCE_S) if isinstance(message, Trajectory))
    heard_s = next(message.time_s for message in rows if (tmp_path / "model").exists())
    replay.kill()
    replay.communicate(timeout=PATIENCE_S)  # the pipes close only once its worker has gone too
    assert Separator.load(tmp_path / "model").models_adopted > 0
    assert soundfile.info(tmp_path / "out.wav").duration > heard_s - 0.1


@pytest.mark.parametrize("name", ["out.csv", "out.wav"])
def test_a_full_disk_is_named(tmp_path, voices_wav, name):
    import resource

    done = run(
        *("replay", voices_wav, "--speed", "max", "--out", tmp_path / name),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert all(words in done.stderr.splitlines()[-1] for words in (name, "disk has room"))


def test_raw_pcm_on_standard_input_gives_its_samples_and_zeros_are_named(tmp_path, start):
    pcm = np.r_[np.rint(2**15 * scene("sounds-room", 30).samples[:8000]), np.zeros((40_000, 2))].astype("<i2")
    form = ["--raw", "s16le", "--rate", 16_000, "--channels", 2, "--record", tmp_path / "heard.wav"]
    listening = start("listen", "--from", "-", *form, stdin=subprocess.PIPE, text=False)
    assert b"all zero; check that it is not muted" in listening.communicate(pcm.tobytes(), PATIENCE_S)[1]
    np.testing.assert_equal(soundfile.read(tmp_path / "heard.wav")[0], pcm / 2**15)
    pcm.tofile(tmp_path / "in.pcm")
    assert_refused(run("separate", tmp_path / "in.pcm"), "--raw s16le")


@pytest.mark.long
def test_an_install_that_can_cache_nothing_says_that_it_compiles_and_works(tmp_path):
    """A file where each cache folder would be stops even root from writing it."""
    package = shutil.copytree(
        Path(streambss.__file__).parent, tmp_path / "streambss", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    np.save(tmp_path / "in.npy", scene("sensors", 1).samples)
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(package / "__pycache__"))
    done = run("separate", "in.npy", "--rate", 100, cwd=tmp_path, env=os.environ | blocked)
    assert (done.returncode, done.stderr.count("compiling")) == (0, 1), done.stderr


def test_a_damaged_or_unwritable_cache_costs_a_compilation(tmp_path):
    (tmp_path / "doubling.py").write_text(
        "from streambss.core.kernels import kernel\n@kernel()\ndef doubled(x):\n    return 2 * x"
    )

    def compilations():
        doubled = runpy.run_path(str(tmp_path / "doubling.py"), run_name="__main__")["doubled"]
        assert doubled(21) == 42
        return len(doubled.stats.cache_misses)

    assert [compilations(), compilations()] == [1, 0]
    for suffix in ".nbi", ".nbc":
        (cached := next(tmp_path.rglob(f"*{suffix}"))).write_bytes(b"")
        assert [compilations(), compilations()] == [1, 0]
    cached.unlink()
    cached.mkdir()  # which even root cannot replace with a file
    assert [compilations(), compilations()] == [1, 1]


@pytest.mark.parametrize("command", [["replay", "-"], ["listen", "--from", "-"], ["separate", "-"]])
def test_standard_input_is_never_overwritten(tmp_path, command):
    (table := tmp_path / "rig.csv").write_text("mine")
    with table.open() as file:
        assert_refused(run(*command, "--out", table, "--overwrite", stdin=file), "standard input")
    assert table.read_text() == "mine"


@pytest.mark.parametrize("command", [["separate"], ["replay", "--speed", "max"]])
def test_a_run_with_no_rows_says_so_and_writes_nothing(tmp_path, command):
    soundfile.write(tmp_path / "in.wav", scene("voices", 5).samples, 16_000)
    found = summary(*command, "in.wav", "--out", "out.csv", cwd=tmp_path)
    assert found["notes"] == ["it gave no rows, so out.csv was not written"]
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("name", ["in.wav", "in.csv"])
def test_ctrl_c_ends_listening_to_a_pipe_that_has_stalled(tmp_path, start, name):
    soundfile.write(tmp_path / "in.wav", scene("voices", 5).samples, 16_000)
    np.savetxt(tmp_path / "in.csv", np.c_[np.arange(100) / 100, scene("sensors", 1).samples], delimiter=",")
    listening = start("listen", "--from", "-", stdin=subprocess.PIPE)
    listening.stdin.buffer.write((tmp_path / name).read_bytes()[:120_000])
    listening.stdin.flush()
    wait_for_line(listening, "publishing on")
    with pytest.raises(TimeoutError):
        list(subscribe(timeout_s=0.7))
    listening.send_signal(signal.SIGINT)
    wait_for_line(listening, "verdict")
    assert listening.wait(PATIENCE_S) == 0
