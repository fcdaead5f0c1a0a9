"""Several recorders' files as one source, with their channels side by side on the first one's clock."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources.recorders.alignment import LEAST_SHARED_S, Alignment, align
from streambss.io.sources.recorders.resampling import SoundInterpolator
from streambss.io.sources.recorders.track import Track
from streambss.io.sources.source import Block, Source

LEAST_REPORTED_S = 0.05  # of sound that is left out


class AlignedFiles:
    """From the first file's start to the earliest end. A file's channels are NaN until it starts."""

    mode: str | None = None
    channel_names: tuple[str, ...] = ()

    def __init__(
        self, sources: Sequence[Source], alignments: Sequence[Alignment], end_s: float, notes: list[str]
    ) -> None:
        self._first, *self._others = sources
        self._alignments, self.notes = alignments, notes
        self.rate_hz, self.channels = self._first.rate_hz, sum(source.channels for source in sources)
        self._end = math.floor(end_s * self.rate_hz + 1e-6)
        self.length: int | None = self._end

    def blocks(self, size: int) -> Iterator[Block]:
        others, done = [SoundInterpolator(source, self.rate_hz) for source in self._others], 0
        for block in self._first.blocks(size):
            own = block.samples[: self._end - done]
            time_s = np.arange(done, done := done + len(own)) / self.rate_hz
            parts = [
                alignment.gain * sound_at(time_s + alignment.lead_s(time_s))
                for sound_at, alignment in zip(others, self._alignments, strict=True)
            ]
            yield block._replace(samples=np.hstack([own, *parts]))
            if done == self._end:
                return


@contextmanager
def open_aligned(
    names: Sequence[str], open_sound: Callable[[str], AbstractContextManager[Source]]
) -> Iterator[AlignedFiles]:
    """Each file is read twice: now, to measure its timing, and again for its samples."""
    with ExitStack() as stack:
        sources = [stack.enter_context(open_sound(name)) for name in names]
        yield AlignedFiles(sources, *_measured(names, open_sound))


def _measured(
    names: Sequence[str], open_sound: Callable[[str], AbstractContextManager[Source]]
) -> tuple[list[Alignment], float, list[str]]:
    """The later files' alignments, the end of the time that all share, and notes for the summary."""
    notes: list[str] = []

    def track_of(name: str) -> Track:
        with open_sound(name) as source:
            track = Track(source, name)
        notes.extend(f"{name}: {note}" for note in source.notes)
        return track

    first = track_of(names[0])
    alignments = [align(first, track_of(name)) for name in names[1:]]
    for name, alignment in zip(names[1:], alignments, strict=True):
        notes.extend(_described(name, names[0], alignment))
    starts_s, ends_s = zip((0.0, first.seconds), *((a.start_s, a.end_s) for a in alignments), strict=True)
    start_s, end_s = max(starts_s), min(ends_s)
    if end_s - start_s < LEAST_SHARED_S:
        raise StreambssError(
            f"{names[starts_s.index(start_s)]} and {names[ends_s.index(end_s)]} share under "
            f"{LEAST_SHARED_S:g} s; leave one of them out"
        )
    for name, own_start_s, own_end_s in zip(names, starts_s, ends_s, strict=True):
        lost = {"first": start_s - own_start_s, "last": own_end_s - end_s}
        if parts := [f"{side} {s:.2f} s" for side, s in lost.items() if s >= LEAST_REPORTED_S]:
            notes.append(
                f"the output lacks the {' and the '.join(parts)} of {name}, which another file missed"
            )
    return alignments, end_s, notes


def _described(name: str, first: str, alignment: Alignment) -> Iterator[str]:
    yield (
        f"{name} starts {abs(alignment.start_s):.3f} s {'after' if alignment.start_s >= 0 else 'before'} "
        f"{first}, and its clock is {abs(alignment.drift) * 1e6:.2f} ppm "
        f"{'fast' if alignment.drift >= 0 else 'slow'}; its level was changed by "
        f"{20 * math.log10(alignment.gain):+.1f} dB"
    )
    if alignment.unconfirmed_s:
        yield (
            "{} does not match {} from {:.0f} s to {:.0f} s; unless that is a silence, "
            "a recorder was paused or lost samples".format(name, first, *alignment.unconfirmed_s)
        )
