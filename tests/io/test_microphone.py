"""Overflows and host APIs, which the virtual microphone cannot produce."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

from streambss.io.sources.microphone.capture import Capture
from streambss.io.sources.microphone.devices import Device, current_number, find_device


@pytest.fixture
def portaudio(monkeypatch):
    """As on Windows: each microphone is listed under two host APIs."""
    library = MagicMock()
    library.default.device = {"input": 2}
    library.query_devices.return_value = [
        {"index": k, "name": name, "hostapi": k // 2, "max_input_channels": 1, "default_samplerate": 100}
        for k, name in enumerate(2 * ["Laptop", "Headset"])
    ]
    monkeypatch.setattr("streambss.io.sources.microphone.portaudio.library", lambda: library)
    monkeypatch.setattr("streambss.io.sources.microphone.devices._connected_source", lambda _: None)
    return library


def test_a_name_finds_the_device_under_the_default_host_api_and_finds_it_again(portaudio):
    assert (headset := find_device("headset")).number == 3
    portaudio.query_devices.return_value[3]["index"] = 7
    assert current_number(headset) == 7


def test_lost_samples_keep_their_place_in_time(portaudio, monkeypatch):
    monkeypatch.setattr("streambss.io.sources.microphone.capture.QUEUED_BLOCKS", 2)
    buffer = np.empty((2, 1), np.float32)

    def capture(*values, overflow=False):
        for buffer[:] in values:
            portaudio.InputStream.call_args.kwargs["callback"](
                buffer, 2, None, SimpleNamespace(input_overflow=overflow)
            )

    portaudio.InputStream.return_value.start = lambda: capture(1, 2, 3)
    blocks = Capture(
        Device(0, "Laptop", 0, 1, 100, True), rate_hz=100, channels=1, size=2, unmixed=False
    ).blocks()
    _, *heard = next(blocks), next(blocks), next(blocks)
    capture(4)
    capture(6, overflow=True)
    heard += [next(blocks), next(blocks)]
    assert [(lost, block.samples[0, 0]) for lost, block in heard] == [(0, 1), (0, 2), (2, 4), (2, 6)]
