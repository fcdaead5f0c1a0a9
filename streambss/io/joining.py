"""Put the sources' separate messages side by side again."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from streambss.io.messages import Status, Trajectory

MOST_BEFORE_STATUS = 100_000


class Joined(NamedTuple):
    time_s: np.ndarray
    values: np.ndarray  # (rows, every source's columns); NaN where a message was dropped
    rate_hz: float


def described(
    messages: Iterator[Trajectory | Status],
) -> tuple[dict[str, int], Iterator[Trajectory | Status]]:
    """The stream's sources, which a late subscriber learns from the next status, and all the messages."""
    early: deque[Trajectory | Status] = deque(maxlen=MOST_BEFORE_STATUS)
    for message in messages:
        early.append(message)
        if isinstance(message, Status):
            return message.sources, chain(early, messages)
    return {}, iter(early)


def joined(messages: Iterable[Trajectory], sources: dict[str, int]) -> Iterator[Joined]:
    """The engine sends one message for each source, and then moves on in time."""
    held: dict[str, Trajectory] = {}
    for message in messages:
        if any(
            (other.time_s, len(other.sigma)) != (message.time_s, len(message.sigma))
            for other in held.values()
        ):
            yield _side_by_side(held, sources)
            held = {}
        if sources.get(message.name) == message.sigma.shape[1]:
            held[message.name] = message
        if len(held) == len(sources):
            yield _side_by_side(held, sources)
            held = {}
    if held:
        yield _side_by_side(held, sources)


def _side_by_side(held: dict[str, Trajectory], sources: dict[str, int]) -> Joined:
    some = next(iter(held.values()))
    parts = [
        held[name].sigma if name in held else np.full((len(some.sigma), size), np.nan)
        for name, size in sources.items()
    ]
    return Joined(some.times_s, np.hstack(parts), some.rate_hz)
