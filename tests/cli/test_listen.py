"""`listen` on a virtual microphone: a private PulseAudio server, reached through ALSA and PortAudio."""

import ctypes.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

from streambss import Separator, Status, Trajectory, subscribe
from streambss.synth.score import clarity_db, rank_score
from support import PATIENCE_S, PLAIN_SUBSCRIBER, assert_refused, run, scene, summary, wait_for_line

MONO = ["--rate", 16_000, "--channels", 1]
STEREO, ARRAY = "front-left,front-right", "aux0,aux1,aux2"
SURROUND = f"{STEREO},rear-left,rear-right,front-center,lfe"


def require(available, reason):
    if not available:
        (pytest.fail if os.environ.get("STREAMBSS_REQUIRE_MICROPHONE") else pytest.skip)(reason)


@pytest.fixture
def alsa_config(runtime_folder, monkeypatch):
    """Hides every real device."""
    require(sys.platform == "linux" and ctypes.util.find_library("portaudio"), "needs Linux and PortAudio")
    path = runtime_folder / "asound.conf"
    path.write_text("pcm.unplugged { type hw; card 99 }")  # PortAudio aborts on an empty list
    monkeypatch.setenv("ALSA_CONFIG_PATH", str(path))
    monkeypatch.setenv("PULSE_SERVER", f"unix:{runtime_folder}/pulse.socket")
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(runtime_folder))
    for bus in ("SESSION", "SYSTEM"):
        monkeypatch.setenv(f"DBUS_{bus}_BUS_ADDRESS", f"unix:path={runtime_folder}/no-bus")
    return path


@pytest.fixture
def sound_server(request, alsa_config, runtime_folder, start):
    """Whatever `paplay` plays is heard by the default input device. The parameter is its channel map."""
    positions = getattr(request, "param", "mono")
    layout = f"format=s16le rate=16000 channels={positions.count(',') + 1} channel_map={positions}"
    plugin = any(Path("/usr").glob("lib*/**/libasound_module_pcm_pulse.so"))
    require(plugin and all(map(shutil.which, ["pulseaudio", "pactl", "paplay"])), "needs PulseAudio for ALSA")
    alsa_config.write_text('pcm.default { type pulse; device "room.monitor" }\n')
    server = start(
        *("-n", "--exit-idle-time=-1", "--use-pid-file=no", "--realtime=no", "--high-priority=no"),
        *("-L", f"module-native-protocol-unix socket={runtime_folder}/pulse.socket auth-anonymous=1"),
        *("-L", f"module-null-sink sink_name=room {layout} norewinds=1"),
        program=["pulseaudio"],
    )
    while subprocess.run(["pactl", "info"], capture_output=True).returncode:
        assert server.poll() is None, server.stderr.read()
        time.sleep(0.05)
    return server


@pytest.mark.long
def test_a_plain_subscriber_receives_two_voices_from_one_microphone(
    sound_server, tmp_path, voices_wav, endpoint, start
):
    recording, received = tmp_path / "heard.wav", tmp_path / "received.jsonl"
    options = ["--seconds", 35, "--wait-for", 1, "--publish", endpoint, "--record", recording, "--json"]
    listening = start("listen", *MONO, *options)
    wait_for_line(listening, "publishing on")
    with received.open("w") as file:
        subscriber = start(endpoint, program=PLAIN_SUBSCRIBER, stdout=file)
    start(voices_wav, program=["paplay"])
    found = json.loads(listening.communicate(timeout=PATIENCE_S)[0])
    assert (listening.returncode, subscriber.wait(PATIENCE_S)) == (0, 0)
    assert (found["seconds"], found["dropped_samples"]) == (35, 0)

    # The recording shows how far the playback was ahead of the capture.
    heard, played = soundfile.read(recording)[0], soundfile.read(voices_wav)[0]
    offset = played.tobytes().index(heard[-16_000:].tobytes()) // 8 - (len(heard) - 16_000)
    messages = list(map(json.loads, received.read_text().splitlines()))
    late = [[m for m in messages if m["topic"] == f"sigma/{name}/" and m["time_s"] > 25] for name in "AB"]
    time_s = np.concatenate([m["time_s"] + np.arange(m["shape"][0]) / m["rate_hz"] for m in late[0]])
    sigma = np.column_stack([np.concatenate([m["values"] for m in own]) for own in late])
    assert len(time_s) == pytest.approx(1000, abs=3)
    assert rank_score(sigma, scene("voices", 60).truth(time_s + offset / 16_000)) > 0.98
    assert 27 < sum(message["topic"] == "status/" for message in messages) < 47


@pytest.mark.parametrize("sound_server", [STEREO], indirect=True)
@pytest.mark.long
def test_two_talkers_at_a_stereo_microphone_reach_a_subscriber_apart(sound_server, tmp_path, start):
    made, recording = scene("sounds-room", 30), tmp_path / "heard.wav"
    soundfile.write(tmp_path / "room.wav", made.samples, 16_000, "PCM_16")
    options = ["--rate", 16_000, "--channels", 2, "--seconds", 24, "--wait-for", 1, "--record", recording]
    listening = start("listen", *options)
    wait_for_line(listening, "publishing on")
    start(tmp_path / "room.wav", program=["paplay"])
    messages = [m for m in subscribe(timeout_s=PATIENCE_S) if isinstance(m, Trajectory)]
    assert listening.wait(PATIENCE_S) == 0

    heard, played = soundfile.read(recording)[0], soundfile.read(tmp_path / "room.wav")[0]
    start_of_last = played.tobytes().index(heard[-16_000:].tobytes()) // 16
    truth = made.dry[: start_of_last + 16_000][-64_000:]
    sounds = np.hstack([np.vstack([m.sigma for m in messages if m.name == n])[-64_000:] for n in "AB"])
    assert clarity_db(sounds, truth) > 8 > 3 > clarity_db(heard[-64_000:], truth)
    assert messages[-1].mode == "room"


def test_a_sender_carries_the_microphone_to_an_engine(sound_server, endpoint, start):
    listening = start("listen", "--from", endpoint, "--json")
    sending = start("send", *MONO, "--seconds", 2, "--publish", endpoint, "--wait-for", 1)
    found = json.loads(listening.communicate(timeout=PATIENCE_S)[0])
    assert (sending.wait(PATIENCE_S), found["seconds"], found["channels"]) == (0, 2, 1)


def heard_for_a_second(start, *options, **process_options):
    listening = start("listen", "--wait-for", 1, *options, **process_options)
    messages = subscribe(timeout_s=PATIENCE_S)
    assert any(isinstance(message, Status) and message.seq == 1 for message in messages)
    return listening, messages


def test_ctrl_c_is_the_normal_way_to_stop(sound_server, tmp_path, start):
    listening, messages = heard_for_a_second(start, "--record", tmp_path / "x.wav", "--json")
    listening.send_signal(signal.SIGINT)
    found = json.loads(listening.communicate(timeout=PATIENCE_S)[0])
    assert (listening.returncode, list(messages)[-1].ended, found["channels"]) == (0, True, 1)
    assert soundfile.info(tmp_path / "x.wav").duration == pytest.approx(found["seconds"])


@pytest.mark.parametrize("fault", ["SIGKILL", "SIGSTOP"])
@pytest.mark.long
def test_a_dead_or_frozen_sound_server_is_told_of_and_outlived(sound_server, start, fault):
    listening, messages = heard_for_a_second(start, "--rate", 16_000, "--channels", 2, "--json")
    statuses = (message for message in messages if isinstance(message, Status))
    sound_server.send_signal(getattr(signal, fault))
    assert any("stopped delivering" in (status.fault or "") for status in statuses)
    sound_server.send_signal(signal.SIGCONT)
    if fault == "SIGKILL":
        start(program=sound_server.args)
    back = next(status for status in statuses if "stopped" not in (status.fault or ""))
    rows = next(message for message in messages if isinstance(message, Trajectory))
    assert (rows.stream, rows.time_s > 2, back.dropped_samples > 16_000) == (back.stream, True, True)
    listening.send_signal(signal.SIGINT)
    assert json.loads(listening.communicate(timeout=PATIENCE_S)[0])["dropped_samples"] >= back.dropped_samples


def test_ctrl_c_works_while_the_sound_server_is_frozen(sound_server, tmp_path, start):
    options = [*MONO, "--save-model", tmp_path / "model"]
    listening, messages = heard_for_a_second(start, *options, text=True)  # a fork runs no exit handlers
    sound_server.send_signal(signal.SIGSTOP)
    assert any("stopped delivering" in (status.fault or "") for status in messages)
    listening.send_signal(signal.SIGINT)
    assert (listening.wait(PATIENCE_S), list(messages)[-1].ended) == (0, True)
    assert Separator.load(tmp_path / "model").samples_seen > 0


def pactl(*arguments):
    return subprocess.run(["pactl", *arguments], capture_output=True, text=True, check=True).stdout.strip()


def play_levels(start, path, levels, sink="room"):
    """Each channel of the sink holds one constant value."""
    path.write_bytes(np.tile(np.int16(levels), 16_000 * 60).tobytes())
    positions = json.loads(pactl("--format=json", "list", "sinks"))[0]["channel_map"]
    layout = [f"--channels={len(levels)}", f"--channel-map={positions}"]
    start("--raw", "--rate=16000", *layout, f"--device={sink}", path, program=["paplay"])


@pytest.mark.parametrize("sound_server", [STEREO, ARRAY, SURROUND], indirect=True)
def test_plain_listen_opens_the_channels_that_the_microphone_has(request, sound_server, tmp_path, start):
    levels = 1000 * np.arange(1, request.node.callspec.params["sound_server"].count(",") + 2)
    play_levels(start, tmp_path / "levels.raw", levels)
    found = summary("listen", "--seconds", 0.3, "--record", tmp_path / "heard.wav")
    heard, rate_hz = soundfile.read(tmp_path / "heard.wav")
    assert (found["channels"], found["mode"], rate_hz) == (len(levels), "room", 16_000)
    np.testing.assert_equal(heard[-1] * 2**15, levels)


def test_a_move_to_another_microphone_is_a_fault_and_its_sound_is_not_recorded(sound_server, tmp_path, start):
    pactl("load-module", "module-null-sink", "sink_name=hall", "rate=16000", "channels=1", "norewinds=1")
    play_levels(start, tmp_path / "room.raw", [1000])
    play_levels(start, tmp_path / "hall.raw", [-2000], sink="hall")
    listening, messages = heard_for_a_second(start, "--record", tmp_path / "heard.wav", "--json")
    faults = (message.fault or "" for message in messages if isinstance(message, Status))
    stream = pactl("list", "short", "source-outputs").split()[0]
    pactl("move-source-output", stream, "hall.monitor")
    assert any("from 'room.monitor' to 'hall.monitor'" in fault for fault in faults)
    pactl("move-source-output", stream, "room.monitor")
    assert any("moved" not in fault for fault in faults)
    next(faults)
    listening.send_signal(signal.SIGINT)
    assert json.loads(listening.communicate(timeout=PATIENCE_S)[0])["dropped_samples"] > 0
    heard = soundfile.read(tmp_path / "heard.wav")[0] * 2**15
    assert (np.nanmin(heard) >= 0, heard[-1]) == (True, 1000)


def test_devices_are_listed_and_wrong_choices_refused(sound_server):
    assert run("devices").stdout.split()[:5] == ["*", "0", "default", "[room.monitor]", "(1"]
    assert_refused(run("listen", "--device", "tuba"), "tuba", "streambss devices")
    assert_refused(run("listen", "--channels", 999), "999", "--channels")


@pytest.mark.parametrize("command", ["devices", "listen"])
def test_having_no_device_is_explained(alsa_config, command):
    assert_refused(run(command), "no input device")


def test_having_no_portaudio_is_explained(tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    assert_refused(
        run("listen", env=os.environ | {"PYTHONPATH": str(tmp_path)}), "PortAudio", "libportaudio2"
    )
