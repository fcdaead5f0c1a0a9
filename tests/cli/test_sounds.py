import subprocess

import numpy as np
import pytest
import soundfile

from streambss import Trajectory
from streambss.io.sinks.pcm import Pcm
from streambss.synth.sounds import wrung
from support import (
    PATIENCE_S,
    RECORDINGS,
    assert_refused,
    during,
    needs_recordings,
    run,
    scene,
    score_db,
    speech,
    summary,
)


@pytest.fixture
def room_wav(tmp_path):
    soundfile.write(tmp_path / "room.wav", scene("sounds-room", 30).samples, 16_000, "FLOAT")
    return tmp_path / "room.wav"


def test_a_stereo_file_gives_a_channel_for_each_talker_aligned_with_it(room_wav, tmp_path):
    found = summary("separate", room_wav, "--out", tmp_path / "apart.wav")
    assert (found["mode"], found["verdict"]) == ("room", "separable")
    assert score_db(soundfile.read(tmp_path / "apart.wav")[0], scene("sounds-room", 30), during(0)) > 12


def test_pcm_is_one_sources_sound_and_ends_quietly_when_its_reader_leaves(room_wav, tmp_path, start):
    with (tmp_path / "a.pcm").open("wb") as file:
        saving = start("subscribe", "--source", "A", "--pcm", stdout=file)
    piping = start("subscribe", "--source", "B", "--pcm", text=False)
    replaying = start("replay", room_wav, "--speed", "max", "--wait-for", 2, "--out", tmp_path / "apart.wav")
    piping.stdout.read(100)
    piping.stdout.close()
    assert [process.wait(PATIENCE_S) for process in (piping, saving, replaying)] == [0, 0, 0]
    assert b"Error" not in piping.stderr.read()
    expected = soundfile.read(tmp_path / "apart.wav")[0][:, 0]
    np.testing.assert_allclose(np.fromfile(tmp_path / "a.pcm", "<i2") / 2**15, expected, atol=1e-4)


def test_pcm_is_resampled_and_its_gaps_are_silence():
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(48_000)[:, None] / 48_000).astype(np.float32)
    first, last = (Trajectory("", 0, "A", at, 48_000, tone, ("A1",), "room", 0, "") for at in (5.0, 7.0))
    pcm = Pcm(first)
    sound = np.frombuffer(b"".join([*pcm.of(first), *pcm.of(last), pcm.flush()]), "<i2") / 2**15
    expected = np.r_[tone[::3, 0], np.zeros(16_000), tone[::3, 0]]
    assert np.quantile(np.abs(sound - expected), 0.99) < 1e-3


def test_states_are_refused_as_pcm_and_as_speech(voices_wav, start):
    assert_refused(run("replay", voices_wav, "--mode", "spectral", "--transcribe"), "states, not sound")
    start("replay", voices_wav, "--speed", "max", "--wait-for", 1, stderr=subprocess.DEVNULL)
    done = run("subscribe", "--source", "A", "--pcm")
    assert (done.returncode, done.stdout, "states, not sound" in done.stderr) == (1, "", True)


@needs_recordings
@pytest.mark.long
def test_replayed_speech_goes_through_zeromq_to_each_talkers_words(tmp_path):
    talkers = ["libri_26_m", "libri_27_m"]
    waves = np.column_stack([speech(name, 15) for name in talkers])
    soundfile.write(tmp_path / "mix.wav", wrung(np.random.default_rng(0), waves), 16_000, "FLOAT")
    done = run("replay", tmp_path / "mix.wav", "--mode", "waveform", "--speed", "max", "--transcribe")
    lines = [line.split("\t") for line in done.stdout.splitlines()]
    heard = [{word for _, name, words in lines if name == own for word in words.split()} for own in "AB"]

    texts = [
        (RECORDINGS / "speech" / f"{name}.segments.tsv").read_text().splitlines()[1:3] for name in talkers
    ]
    said = [{word for word in " ".join(text).lower().split() if len(word) > 4} for text in texts]
    (right, wrong), (also_wrong, also_right) = sorted(
        ([len(own & words) for words in said] for own in heard), reverse=True
    )
    assert min(right, also_right) >= 5 > 2 >= max(wrong, also_wrong), lines


def test_channels_are_chosen_like_columns_and_the_model_remembers_them(room_wav, tmp_path):
    samples = soundfile.read(room_wav)[0]
    other = np.random.default_rng(0).normal(0, 0.1, len(samples))
    soundfile.write(wide := tmp_path / "wide.wav", np.c_[other, samples, 0 * other], 16_000, "FLOAT")
    found = summary("separate", wide, "--columns", "2-4", "--save-model", tmp_path / "model")
    assert (found["verdict"], found["reason_code"], found["channels"]) == (
        "separable",
        "independent_sounds",
        3,
    )
    assert found["left_out"] == [{"name": "4", "reason": "silent", "copy_of": None}]

    options = ["--model", tmp_path / "model", "--freeze", "--out", tmp_path / "apart.wav"]
    said = run("replay", wide, "--speed", "max", *options).stderr
    assert ("channels left out: '4' (silent)" in said, "left out:   '4' (silent)" in said) == (True, True)
    assert score_db(soundfile.read(tmp_path / "apart.wav")[0], scene("sounds-room", 30), during(0)) > 12
