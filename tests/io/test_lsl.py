import signal
import sys
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from streambss import Separator
from streambss.core.errors import StreambssError
from streambss.io.network import lsl, receiver
from streambss.io.network.messages import Samples
from streambss.io.sources.chosen_channels import with_sent_channels
from support import PATIENCE_S, assert_refused, read_csv, run, scene, summary, unix_only, wait_for_line

# liblsl's defaults send multicast and broadcast queries, and it falls back on them if this has a mistake.
LOOPBACK = """
[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
ListenAddress = 127.0.0.1
AddressesOverride = {127.0.0.1}
Interfaces = {127.0.0.1}
[log]
level = -3
[lab]
KnownPeers = {127.0.0.1}
SessionID = """
RATE_HZ, COUNT = 250, 12_000


@pytest.fixture(scope="session")
def config_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("lsl") / "lsl_api.cfg"
    path.write_text(f"{LOOPBACK}{uuid.uuid4().hex}\n")
    return path


@pytest.fixture(autouse=True)
def loopback_only(config_file, monkeypatch):
    monkeypatch.setenv("LSLAPICFG", str(config_file))


@contextmanager
def outlet(name, samples, stamps=None, *, kind="EEG", rate_hz=100, form="double64", labels=(), source=""):
    """Pushes the samples once an inlet listens."""
    import pylsl

    info = pylsl.StreamInfo(name, kind, samples.shape[1], rate_hz, form, source)
    channels = info.desc().append_child("channels")
    for label in labels:
        channels.append_child("channel").append_child_value("label", label)
    opened, closing = [pylsl.StreamOutlet(info)], threading.Event()

    def push():
        while not closing.wait(0.02):
            if opened[0].have_consumers():
                return opened[0].push_chunk(samples, 0.0 if stamps is None else stamps.tolist())
        return None

    (pusher := threading.Thread(target=push)).start()
    try:
        yield
    finally:
        closing.set()
        pusher.join()
        opened.clear()


def taken(blocks, rows):
    received, deadline = [], time.monotonic() + PATIENCE_S
    while sum(map(len, received)) < rows:
        assert time.monotonic() < deadline
        received.append(next(blocks).samples)
    return np.vstack(received)


def pushed(size, late_s):
    """The stamps that liblsl gives to chunks of `size` which are each pushed that late."""
    pushes_s = np.maximum.accumulate((1 + np.arange(COUNT // size)) * size / RATE_HZ + late_s(COUNT // size))
    return 1e5 + (pushes_s[:, None] - np.arange(size)[::-1] / RATE_HZ).ravel()


def stalls(rng, count):
    return rng.uniform(0, 2e-4, count) + rng.uniform(0.02, 0.6, count) * (np.arange(count) % 150 == 40)


CLOCKS = {
    "computed": lambda rng: 1e5 + np.arange(COUNT) / RATE_HZ,
    "single samples": lambda rng: pushed(1, lambda count: rng.exponential(0.003, count)),
    "chunks": lambda rng: pushed(10, lambda count: rng.uniform(0, 0.03, count)),
    "long chunks": lambda rng: pushed(200, lambda count: rng.uniform(0, 0.2, count)),
    "stalls": lambda rng: pushed(10, lambda count: stalls(rng, count)),
    "sleeps": lambda rng: np.cumsum(
        1 / RATE_HZ + 1e-4 * rng.exponential(size=COUNT) + 0.02 * (rng.random(COUNT) < 0.003)
    ),
    "bursts": lambda rng: np.arange(COUNT) // 50 * 50 / RATE_HZ + np.cumsum(rng.uniform(1e-5, 2e-5, COUNT)),
    "a slow device": lambda rng: 1.01 * pushed(1, lambda count: rng.uniform(0, 1e-4, count)),
}


def received(stamps, rng):
    """Each sample holds its number. The pulls end anywhere, though never twice within a chunk."""
    numbers = np.arange(len(stamps), dtype=float)[:, None]
    ends = np.r_[0, np.cumsum(rng.integers(200, 300, len(stamps) // 300)), len(stamps)]
    pulls = [(stamps[a:b], numbers[a:b]) for a, b in pairwise(ends)]
    runs = [run for runs in lsl.even_runs(pulls, RATE_HZ) for run in runs]
    messages = [
        Samples("", k, run[0][0], RATE_HZ, run[1], None, k == len(runs) - 1) for k, run in enumerate(runs)
    ]
    blocks = receiver.Receiver(iter([messages]), lsl.EXACT_S).blocks(1)
    return np.vstack([block.samples for block in blocks])[:, 0]


@pytest.mark.parametrize("clock", CLOCKS)
def test_jitter_and_chunks_are_no_loss_and_a_loss_is_found_among_them(clock):
    stamps = CLOCKS[clock](rng := np.random.default_rng(0))[:6000]
    np.testing.assert_equal(received(stamps, rng), np.arange(6000))
    found = received(np.delete(stamps, np.s_[3000:3600]), rng)
    lost = np.flatnonzero(np.isnan(found))
    assert (lost[0], lost[-1]) == (3000, 2999 + len(lost))
    assert len(lost) == pytest.approx(600, rel=0.1)


def test_computed_stamps_show_the_loss_of_one_sample():
    found = received(np.delete(CLOCKS["computed"](rng := np.random.default_rng(0)), 9000), rng)
    assert np.flatnonzero(np.isnan(found)).tolist() == [9000]


def test_samples_labels_and_a_loss_arrive_as_they_were_sent():
    samples, kept = np.arange(900, dtype="i2").reshape(-1, 3), np.r_[:100, 203:300]
    sent = outlet("Ann's cap", samples[kept], 50 + kept / 100, form="int16", labels=["Fz", "Cz", "Pz"])
    with sent, lsl.lsl_stream("Ann's cap") as source:
        assert (source.rate_hz, source.mode, source.channel_names) == (100, "sensors", ("Fz", "Cz", "Pz"))
        assert with_sent_channels(source, ("pz", "1"), ()).channel_names == ("Pz", "Fz")
        assert with_sent_channels(source, None, ("Cz", "Fz")).channel_names == ("Cz", "Fz")
        expected = np.where(np.isin(np.arange(300), kept)[:, None], samples, np.nan)
        np.testing.assert_equal(taken(source.blocks(1), 300), expected)


def test_integer_audio_has_full_scale_and_too_few_labels_are_none(capfd):
    samples = np.tile(np.array([[-(2**15), 2**14]], "i2"), (160, 1))
    sent = outlet("mic", samples, kind="Audio", rate_hz=16_000, form="int16", labels=["left"])
    with sent, lsl.lsl_stream("mic") as source:
        assert (source.mode, source.channel_names) == (None, ())
        np.testing.assert_equal(taken(source.blocks(1), 160), samples / 2**15)
    assert capfd.readouterr() == ("", "")


@pytest.mark.long
def test_a_stall_is_a_fault_and_a_restart_keeps_the_time_unless_the_channels_change():
    ones, stamps = np.ones((100, 2)), 50 + np.arange(100) / 100
    with ExitStack() as first, ExitStack() as stack:
        first.enter_context(outlet("rig", ones, stamps, source="before"))
        blocks = stack.enter_context(lsl.lsl_stream("rig")).blocks(1)
        taken(blocks, 100)
        assert "silent" in next(block.fault for block in blocks if block.fault)
        first.close()
        with outlet("rig", 2 * ones, stamps + 4, source="after"):
            np.testing.assert_equal(taken(blocks, 400), np.r_[np.full((300, 2), np.nan), 2 * ones])
        with outlet("rig", np.ones((100, 3))), pytest.raises(StreambssError, match="other channels"):
            taken(blocks, 1)


@pytest.mark.long
def test_streams_that_cannot_be_separated_or_told_apart_are_refused():
    ones = np.ones((10, 2))
    with (
        outlet("keys", np.array([["a"]]), form="string", rate_hz=0),
        outlet("mouse", ones, rate_hz=0),
        outlet("twin", ones, source="one"),
        outlet("twin", 2 * ones, source="two"),
    ):
        for name, problem in {
            "keys": "holds text",
            "mouse": "no regular rate",
            "twin": "'one' on .*'two'",
        }.items():
            with pytest.raises(StreambssError, match=problem), lsl.lsl_stream(name):
                pass
        with lsl.lsl_stream("two") as source:
            np.testing.assert_equal(taken(source.blocks(1), 10), 2 * ones)


@pytest.mark.long
def test_listen_applies_a_model_whose_channels_the_stream_has_in_another_order(tmp_path):
    samples = scene("sensors", 60).samples
    labels = [f"E{k}" for k in range(samples.shape[1])]
    np.savetxt(tmp_path / "rig.csv", samples, delimiter=",", header=",".join(labels), comments="")
    summary("separate", "rig.csv", "--rate", 100, "--save-model", "rig.npz", cwd=tmp_path)
    with outlet("rig", samples[:2000, ::-1].copy(), labels=labels[::-1]):
        applied = ["--model", "rig.npz", "--freeze", "--out", "out.csv"]
        found = summary("listen", "--from", "lsl:rig", "--seconds", 20, *applied, cwd=tmp_path)
    assert (found["mode"], found["seconds"], found["dropped_samples"]) == ("sensors", 20, 0)
    expected = Separator.load(tmp_path / "rig.npz").transform(samples[:2000]).sigma
    np.testing.assert_allclose(read_csv(tmp_path / "out.csv")[1], expected, atol=1e-4)


@unix_only
def test_ctrl_c_ends_the_wait_which_names_the_streams_that_there_are(start):
    with outlet("other", np.ones((1, 1))):
        listening = start("listen", "--from", "lsl:absent")
        assert "'other'" in wait_for_line(listening, "no stream is called 'absent'")
    listening.send_signal(signal.SIGINT)
    assert listening.wait(PATIENCE_S) == 130
    assert_refused(run("listen", "--from", "lsl:rig", "--rate", 100), "sets the rate")


def test_the_log_is_turned_off_only_for_a_user_with_no_configuration(monkeypatch, tmp_path):
    """With a stand-in, since the real library would then use multicast."""
    given = []
    monkeypatch.setitem(sys.modules, "pylsl", SimpleNamespace(set_config_content=given.append))
    monkeypatch.setattr(lsl, "CONFIG_FILES", [own := tmp_path / "lsl_api.cfg"])
    lsl._load_pylsl()
    monkeypatch.delenv("LSLAPICFG")
    own.touch()
    lsl._load_pylsl()
    assert given == []
    own.unlink()
    lsl._load_pylsl()
    assert given == ["[log]\nlevel = -3\n"]
