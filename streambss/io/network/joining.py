"""Put the sources' separate messages side by side again."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streambss.engine.names import Layout, numbered_columns
from streambss.io.network.messages import Status, Trajectory

MOST_BEFORE_STATUS = 100_000  # messages queued while waiting for a status that names their sources


class Joined(NamedTuple):
    time_s: np.ndarray
    values: np.ndarray  # (rows, every source's columns); NaN where a message was dropped
    sources: Layout
    rate_hz: float
    mode: str


def joined(messages: Iterable[Trajectory | Status], names: Collection[str] = ()) -> Iterator[Joined]:
    """Join the messages that cover the same rows, for the sources in `names` or, if that is empty, for all.

    The engine sends one message for each source before it moves on in time.
    """
    held: dict[str, Trajectory] = {}
    held_sources: dict[str, int] = {}
    columns: dict[str, tuple[str, ...]] = {}  # each source's column names, from its latest message
    for message, sources in _with_sources(messages, names):
        if any(
            (other.time_s, len(other.sigma)) != (message.time_s, len(message.sigma))
            for other in held.values()
        ):
            yield _side_by_side(held, held_sources, columns)
            held = {}
        held[message.name], held_sources, columns[message.name] = message, sources, message.columns
        if held.keys() >= sources.keys():
            yield _side_by_side(held, sources, columns)
            held = {}
    if held:
        yield _side_by_side(held, held_sources, columns)


def _with_sources(
    messages: Iterable[Trajectory | Status], names: Collection[str]
) -> Iterator[tuple[Trajectory, dict[str, int]]]:
    """Pair each trajectory with the sources that were being published at its time.

    A late subscriber does not know those yet, so its trajectories wait for the next status.
    """
    sources: dict[str, int] = {}
    waiting: deque[Trajectory] = deque(maxlen=MOST_BEFORE_STATUS)
    for message in messages:
        if isinstance(message, Status):
            sources = {name: size for name, size in message.sources.items() if name in names or not names}
            own = {early.name: early.sigma.shape[1] for early in waiting}
            yield from ((early, sources if own.items() <= sources.items() else own) for early in waiting)
            waiting.clear()
        elif waiting or sources.get(message.name) != message.sigma.shape[1]:
            waiting.append(message)
        else:
            yield message, sources


def _side_by_side(held: dict[str, Trajectory], sources: dict[str, int], columns: Layout) -> Joined:
    some = next(iter(held.values()))
    parts = [
        held[name].sigma if name in held else np.full((len(some.sigma), size), np.nan)
        for name, size in sources.items()
    ]
    layout = {name: columns.get(name) or numbered_columns(name, size) for name, size in sources.items()}
    return Joined(some.times_s, np.hstack(parts), layout, some.rate_hz, some.mode)
