"""Play a recording as if it were arriving live."""

import time
from collections.abc import Iterator

from streambss.io.source import LIVE_BLOCK_S, Block, Source

LONGEST_BLOCK_S = 1.0


def paced(source: Source, speed: float) -> Iterator[Block]:
    """Each block when its last sample is due, at `speed` times real time; `math.inf` never waits."""
    size = max(1, round(source.rate_hz * min(LIVE_BLOCK_S * speed, LONGEST_BLOCK_S)))
    due = time.perf_counter()
    for block in source.blocks(size):
        due += len(block.samples) / source.rate_hz / speed
        if (early := due - time.perf_counter()) > 0:
            time.sleep(early)
        yield Block(block.samples, max(due, block.arrived))
