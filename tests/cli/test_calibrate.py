import numpy as np
import pytest
import soundfile

from streambss import Status, subscribe
from support import PATIENCE_S, assert_refused, read_csv, run, scene


@pytest.mark.long
def test_a_profile_from_files_publishes_its_source_under_its_name(tmp_path, voices_wav, start):
    take, time_s = scene("one-voice", 60, seed=5), np.arange(3000) / 50
    soundfile.write(tmp_path / "clean.wav", take.samples, 16_000)
    np.savetxt(
        tmp_path / "clean.csv",
        np.c_[time_s, take.truth(time_s)],
        delimiter=",",
        header="time_s,jaw",
        comments="",
    )
    profile, files = tmp_path / "profile", [tmp_path / "clean.wav", "--coordinates", tmp_path / "clean.csv"]
    assert run("calibrate", *files, "--name", "=me", "--out", profile).returncode == 0
    assert_refused(run("calibrate", *files, "--name", "me", "--out", profile), "exists")

    options = ["--profile", profile, "--out", tmp_path / "out.csv"]
    replaying = start("replay", voices_wav, "--speed", "max", "--wait-for", 1, *options)
    *messages, last = subscribe(sources="=me", timeout_s=PATIENCE_S)
    assert (replaying.wait(PATIENCE_S), last.profiles) == (0, {"=me": "matched"})
    rows = [message for message in messages if not isinstance(message, Status) and message.time_s > 40]
    assert rows[0].columns == ("=me.jaw",)
    errors = np.concatenate([m.sigma[:, 0] - scene("voices", 60).truth(m.times_s)[:, 0] for m in rows])
    assert np.sqrt(np.mean(errors**2)) < 0.03

    assert (tmp_path / "out.csv").read_text().startswith("time_s,A1,B1,'=me.jaw\n")
    assert np.isclose(read_csv(tmp_path / "out.csv")[1][-1, 2], rows[-1].sigma[-1, 0])
