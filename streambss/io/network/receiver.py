"""A source whose samples arrive in messages from another program, and its connection over ZeroMQ."""

import logging
import time
from collections.abc import Iterator, Sequence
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

SILENT_S = 1.5  # with no samples for this long, and for two messages' length, the blocks report a fault
LONGEST_GAP_S = 60.0  # a longer gap is shortened to this
MOST_LOST_SAMPLES = 2**22  # a gap is also shortened to this many samples

log = logging.getLogger("streambss")


class Receiver:
    """A source of samples from a sender, whose first message sets the rate and the channels."""

    length: int | None = None

    def __init__(self, arrivals: Iterator[Sequence[Samples]], exact_s: float | None = None) -> None:
        """Each arrival has the messages that came together, or none while idle.

        See `SenderClock` for `exact_s`.
        """
        first, *_ = arrival = next(filter(None, arrivals))
        self.rate_hz, self.channels, self.mode = first.rate_hz, first.samples.shape[1], first.mode
        self.channel_names = first.columns
        self._arrivals, self._exact_s = chain([arrival], arrivals), exact_s
        self.notes: list[str] = []

    def blocks(self, size: int) -> Iterator[Block]:
        """Blocks as they arrive, whatever `size`. Empty ones come while idle, so that the engine can stop.

        Lost samples come as NaN, so that time stays true and no velocity spans the gap.
        """
        clock, silent_at, fault = SenderClock(self._exact_s), time.perf_counter() + SILENT_S, None
        for arrival in self._arrivals:
            messages = [
                m for m in arrival if (m.rate_hz, m.samples.shape[1]) == (self.rate_hz, self.channels)
            ]
            now, placed = time.perf_counter(), [pair for message in messages for pair in clock.push(message)]
            if messages:
                silent_at = now + max(SILENT_S, 2 * len(messages[-1].samples) / self.rate_hz)
            has_ended, has_unfit = any(message.ended for message in messages), len(messages) < len(arrival)
            if has_ended or has_unfit or now > silent_at:  # stop waiting for the sender to catch up
                placed += clock.flush()
            pieces = [empty := np.empty((0, self.channels))]  # joined, as the engine is slow on tiny blocks
            for lost, message in placed:
                if len(pieces) > 1 and (lost or message.ended):
                    yield Block(np.vstack(pieces), now, fault)
                    pieces = [empty]
                fault = message.fault and f"at the sender: {message.fault}"
                yield from self._gap(lost, now, fault)
                if message.ended and fault:
                    raise StreambssError(f"the sender failed: {message.fault}")
                pieces.append(message.samples)
            yield Block(np.vstack(pieces), now, "the sender has fallen silent" if now > silent_at else fault)
            if has_unfit:
                log.warning("a message has another rate or other channels than the first; skipped")
            if has_ended:
                return

    def _gap(self, lost: int, now: float, fault: str | None) -> Iterator[Block]:
        lost = min(lost, round(min(max(LONGEST_GAP_S * self.rate_hz, 1), MOST_LOST_SAMPLES)))
        for first in range(0, lost, 2**14):
            yield Block(np.broadcast_to(np.nan, (min(lost - first, 2**14), self.channels)), now, fault)


@contextmanager
def receiving(
    endpoint: str, key: KeyFile | None = None, server_key: KeyFile | None = None
) -> Iterator[Receiver]:
    """Waits for the sender's first message."""
    with closing(decoded(Connection(endpoint, [SAMPLES_TOPIC], key, server_key), decode_samples)) as messages:
        yield Receiver([message] if message else [] for message in messages)
