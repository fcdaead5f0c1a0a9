"""Map buffered samples to rows, with a crossfade between models so that a change does not click."""

from typing import NamedTuple

import numpy as np

from streambss.core.ring_buffer import RingBuffer
from streambss.methods.common.learner import Context, SoundModel


class Fade(NamedTuple):
    model: SoundModel  # the one that fades out
    began: int  # the number of the crossfade's first row
    length: int  # in rows


def ready_until(buffer: RingBuffer, first: int, context: Context) -> int:
    """The end of the rows from `first` on that can be computed: whole hops whose look-ahead has arrived."""
    return first + max(buffer.end - context.ahead - first, 0) // context.hop * context.hop


def play(
    buffer: RingBuffer, rows: range, model: SoundModel, context: Context, fade: Fade | None = None
) -> np.ndarray:
    """σ for the given rows. A row is NaN where its own sample is.

    As context for other rows, a NaN sample counts as zero, as do samples past either end of the buffer.
    """
    samples = buffer.read(rows.start - context.behind, rows.stop + -len(rows) % context.hop + context.ahead)
    gaps = np.isnan(samples[:, 0])
    if has_gaps := np.count_nonzero(gaps):
        samples[gaps] = 0
    sigma = model(samples)[: len(rows)]
    if fade and (count := min(fade.began + fade.length - rows.start, len(rows))) > 0:
        needed = context.behind + count + -count % context.hop + context.ahead
        old = dict(zip(fade.model.active.identities, fade.model(samples[:needed])[:count].T, strict=True))
        share = (np.arange(count) + (rows.start + 1 - fade.began)) / fade.length
        for column, identity in zip(sigma[:count].T, model.active.identities, strict=True):
            column[:] = share * column + (1 - share) * old.get(identity, 0)
    if has_gaps:
        sigma[gaps[context.behind :][: len(rows)]] = np.nan
    return sigma
