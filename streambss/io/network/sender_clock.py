"""Tell lost samples from the jitter and drift of a sender's clock.

A message's *lateness* is how many samples its stamp is beyond the end of the one before. Jitter cancels,
and drift adds little to each message, but after a loss the following messages do not catch up.
"""

from collections import deque
from collections.abc import Iterator
from itertools import accumulate
from statistics import median_low

from streambss.io.network.messages import Samples

REMEMBERED = 31  # the usual jitter is the median lateness of this many recent messages
ASSUMED = 5  # a new sender counts as jittery until more than this many of its stamps have been exact
JITTER_MARGIN = 4  # a message may be late by this many times the usual jitter
EXACT = 0.05  # in samples; stamps with less jitter were computed from a sample count, not read from a clock
# The tolerance for exact stamps, since a clock that is read in milliseconds can look exact.
ROUNDING_S = 0.002
OVERSLEPT_S = 0.05  # a sender that sleeps between messages may be this late without losing samples
SET_BACK_S = 1.0  # a stamp that is this early comes from a clock that was set back
MOST_HELD = 1000  # messages


class SenderClock:
    def __init__(self, exact_s: float | None = None) -> None:
        """`exact_s` replaces `EXACT`, in seconds, for a sender whose real clock may jitter less than that."""
        self._exact_s = exact_s
        self._last: Samples | None = None
        # Late messages, held until the next one shows whether the sender catches up.
        self._held: list[Samples] = []
        self._jitters: deque[float] = deque(maxlen=REMEMBERED)

    def push(self, message: Samples) -> Iterator[tuple[int, Samples]]:
        """The messages that can now be placed, each with the number of samples lost before it."""
        if self._last is None or message.stream != self._last.stream:
            yield from self.flush()
            lost, self._last = int(self._last is not None), message  # one NaN row marks a restart
            self._jitters = deque([1.0] * ASSUMED, REMEMBERED)
            yield lost, message
            return
        if self._held and _lateness(message, self._held[-1]) > -len(self._held[-1].samples) / 2:
            yield from self.flush(message)
        self._held.append(message)
        if self._least_lateness() <= self._tolerance() or len(self._held) >= MOST_HELD:
            yield from self.flush()

    def flush(self, following: Samples | None = None) -> Iterator[tuple[int, Samples]]:
        """Release the held messages, each with the number of samples lost before it."""
        if not (self._held and self._last):
            return
        first, lateness, tolerance = self._held[0], self._least_lateness(following), self._tolerance()
        by_count = (first.seq - self._last.seq - 1) * len(self._last.samples)
        if by_count > 0 and abs(lateness - by_count) <= tolerance:
            lost = by_count
        elif lateness > tolerance:
            lost = round(min(lateness, 2**62))
        else:
            lost = int(by_count > 0 or lateness < -max(tolerance, SET_BACK_S * first.rate_hz))
        if by_count <= 0:
            self._jitters.append(abs(_lateness(first, self._last)))
        held, self._held, self._last = self._held, [], self._held[-1]
        yield from ((lost * (message is first), message) for message in held)

    def _least_lateness(self, following: Samples | None = None) -> float:
        """The least cumulative lateness of the held and `following` messages, since the last one released."""
        assert self._last
        messages = [self._last, *self._held, *([following] if following else [])]
        return min(accumulate(map(_lateness, messages[1:], messages)))

    def _tolerance(self) -> float:
        """The lateness, in samples, above which samples count as lost. Jittery stamps are allowed more."""
        assert self._last
        jitter, half = median_low(self._jitters), len(self._last.samples) / 2
        least = (
            max(half, 1.5, OVERSLEPT_S * self._last.rate_hz)
            if jitter > (self._exact_s * self._last.rate_hz if self._exact_s else EXACT)
            else min(half, ROUNDING_S * self._last.rate_hz)
        )
        return max(0.5, least, JITTER_MARGIN * jitter)


def _lateness(message: Samples, before: Samples) -> float:
    return (message.time_s - before.time_s) * message.rate_hz - len(before.samples)
