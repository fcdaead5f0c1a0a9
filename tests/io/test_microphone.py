"""Overflows, which the virtual microphone cannot produce."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np

from streambss.io.sources.devices import Device
from streambss.io.sources.microphone import Microphone
from streambss.runtime.pacing import live_blocks


def test_lost_samples_keep_their_place_in_time(monkeypatch):
    portaudio = MagicMock()
    monkeypatch.setattr("streambss.io.sources.portaudio.library", lambda: portaudio)
    monkeypatch.setattr("streambss.io.sources.capture.QUEUED_BLOCKS", 2)
    buffer = np.empty((2, 1), np.float32)

    def capture(*values, overflow=False):
        for buffer[:] in values:
            portaudio.InputStream.call_args.kwargs["callback"](
                buffer, 2, None, SimpleNamespace(input_overflow=overflow)
            )

    portaudio.InputStream.return_value.start = lambda: capture(1, 2, 3)
    source = Microphone(Device(0, "mock", 1, 100, True), rate_hz=None, channels=None, seconds=0.11)
    blocks = live_blocks(source, 0.11, block_s=0.02)
    heard = [next(blocks), next(blocks)]
    capture(4)
    capture(6, overflow=True)
    samples = np.vstack([block.samples for block in [*heard, *blocks]])
    np.testing.assert_equal(samples[:, 0], np.repeat([1, 2, np.nan, 4, np.nan, 6], 2)[:11])
