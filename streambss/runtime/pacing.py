"""A source's blocks as they come, or as if they were arriving live."""

import time
from collections.abc import Callable, Generator
from typing import NamedTuple

from streambss.io.sources.source import Block, Source

LIVE_BLOCK_S = 0.01
LONGEST_BLOCK_S = 1.0
FASTEST_LIVE = 20  # times real time: a faster stream would run far ahead of its background rebuilds


class Clock(NamedTuple):
    """Tests pass one that does not wait."""

    now: Callable[[], float] = time.perf_counter
    sleep: Callable[[float], None] = time.sleep


REAL_TIME = Clock()


def live_blocks(
    source: Source, seconds: float | None, block_s: float = LIVE_BLOCK_S
) -> Generator[Block, None, None]:
    """The source's blocks, for at most `seconds`. Closing this generator closes the source's too."""
    remaining = None if seconds is None else round(seconds * source.rate_hz)
    for samples, arrived, fault in source.blocks(max(1, round(block_s * source.rate_hz))):
        yield Block(samples[:remaining], arrived, fault)
        if remaining is not None and (remaining := remaining - len(samples)) <= 0:
            return


def paced(
    source: Source, speed: float, seconds: float | None = None, clock: Clock = REAL_TIME
) -> Generator[Block, None, None]:
    """Each block when its last sample is due, at `speed` times real time; `math.inf` never waits."""
    due = clock.now()
    for block in live_blocks(source, seconds, min(LIVE_BLOCK_S * speed, LONGEST_BLOCK_S)):
        due += len(block.samples) / source.rate_hz / speed
        if (early := due - clock.now()) > 0:
            clock.sleep(early)
        yield block._replace(arrived=max(due, block.arrived))
