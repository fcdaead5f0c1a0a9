"""Samples that arrive over ZeroMQ."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np

from streambss.io.network.keys import KeyFile
from streambss.io.network.messages import SAMPLES_TOPIC, Samples, decode_samples
from streambss.io.network.subscriber import subscription
from streambss.io.sources.source import Block

POLL_S = 0.1  # with no message for this long, an empty block is yielded
SILENT_S = 1.5  # with no samples for this long, the blocks report a fault
LONGEST_GAP_S = 60.0  # a longer gap is shortened to this
MOST_LOST_SAMPLES = 2**22  # and to this many samples

log = logging.getLogger("streambss")


class Receiver:
    """A source of samples from a sender, whose first message sets the rate and the channels."""

    length: int | None = None

    def __init__(self, messages: Iterator[Samples | None]) -> None:
        first = next(filter(None, messages))
        self.rate_hz, self.channels, self.mode = first.rate_hz, first.samples.shape[1], first.mode
        self._messages = chain([first], messages)

    def blocks(self, size: int) -> Iterator[Block]:
        """Blocks as sent, whatever `size`. Empty ones come while idle, so that the engine can be stopped."""
        last_arrival = time.perf_counter()
        for samples in self._with_gaps_filled():
            now = time.perf_counter()
            last_arrival = now if len(samples) else last_arrival
            yield Block(
                samples, now, "the sender has fallen silent" if now - last_arrival > SILENT_S else None
            )

    def _with_gaps_filled(self) -> Iterator[np.ndarray]:
        """Lost samples come as NaN, so that time stays true and no velocity spans the gap."""
        stream, expected_s = None, 0.0
        for message in self._messages:
            if message is None:
                yield np.empty((0, self.channels))
                continue
            if (message.rate_hz, message.samples.shape[1]) != (self.rate_hz, self.channels):
                log.warning("a message has another rate or other channels than the first; skipped")
                continue
            late_s = message.time_s - expected_s
            if message.stream != stream or late_s * self.rate_hz < -0.5:  # a restart: one NaN row
                lost = int(stream is not None)
            else:
                lost = min(round(min(late_s, LONGEST_GAP_S) * self.rate_hz), MOST_LOST_SAMPLES)
            for first in range(0, lost, 2**14):
                yield np.broadcast_to(np.nan, (min(lost - first, 2**14), self.channels))
            yield message.samples
            stream, expected_s = message.stream, message.time_s + len(message.samples) / self.rate_hz
            if message.ended:
                return


@contextmanager
def receiving(
    endpoint: str, key: KeyFile | None = None, server_key: KeyFile | None = None
) -> Iterator[Receiver]:
    """Waits for the sender's first message."""
    with subscription(endpoint, [SAMPLES_TOPIC], decode_samples, POLL_S, key, server_key) as messages:
        yield Receiver(messages)
