"""Samples that arrive over ZeroMQ."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.network.connection import Connection
from streambss.io.network.keys import KeyFile
from streambss.io.network.messages import SAMPLES_TOPIC, Samples, decode_samples
from streambss.io.network.sender_clock import SenderClock
from streambss.io.network.subscriber import decoded
from streambss.io.sources.source import Block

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
        self.channel_names = first.columns
        self._messages = chain([first], messages)
        self.notes: list[str] = []

    def blocks(self, size: int) -> Iterator[Block]:
        """Blocks as sent, whatever `size`. Empty ones come while idle, so that the engine can be stopped.

        Lost samples come as NaN, so that time stays true and no velocity spans the gap.
        """
        last_arrival, fault = time.perf_counter(), None
        for lost, message in self._placed():
            now = time.perf_counter()
            if message is None:
                silence = "the sender has fallen silent" if now - last_arrival > SILENT_S else fault
                yield Block(np.empty((0, self.channels)), now, silence)
                continue
            last_arrival, fault = now, message.fault and f"at the sender: {message.fault}"
            lost = min(lost, round(min(max(LONGEST_GAP_S * self.rate_hz, 1), MOST_LOST_SAMPLES)))
            for first in range(0, lost, 2**14):
                yield Block(np.broadcast_to(np.nan, (min(lost - first, 2**14), self.channels)), now, fault)
            if message.ended and fault:
                raise StreambssError(f"the sender failed: {message.fault}")
            yield Block(message.samples, now, fault)

    def _placed(self) -> Iterator[tuple[int, Samples | None]]:
        """Each message with the samples lost before it, and None while idle."""
        clock = SenderClock()
        for message in self._messages:
            if message is None:
                yield from chain(clock.flush(), [(0, None)])
            elif (message.rate_hz, message.samples.shape[1]) != (self.rate_hz, self.channels):
                yield from clock.flush()
                log.warning("a message has another rate or other channels than the first; skipped")
            else:
                yield from clock.push(message)
                if message.ended:
                    yield from clock.flush()
                    return


@contextmanager
def receiving(
    endpoint: str, key: KeyFile | None = None, server_key: KeyFile | None = None
) -> Iterator[Receiver]:
    """Waits for the sender's first message."""
    with closing(decoded(Connection(endpoint, [SAMPLES_TOPIC], key, server_key), decode_samples)) as messages:
        yield Receiver(messages)
