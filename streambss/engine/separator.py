"""The engine: samples in, separated rows out, with rebuilds at fixed sample counts."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from streambss.core.contract import Method, Snapshot, TimedRows
from streambss.core.errors import StreambssError
from streambss.core.reference import Reference
from streambss.core.results import InvariantMap, LinearSources
from streambss.core.settings import DEFAULT_ROUTE, MOST_CHANNELS, PIECE_SAMPLES, SOUND_MODES, Settings
from streambss.core.verdict import Verdict
from streambss.engine.backlog import Backlog, joined_rows, with_rows
from streambss.engine.chunk import Chunk
from streambss.engine.modes import MODES, check_mode, mode_for
from streambss.engine.names import (
    Layout,
    calibrated_columns,
    columns_of,
    dimensions_of,
    numbered_columns,
    source_name,
)
from streambss.engine.profile import Calibration, Profile, require_states
from streambss.engine.samples import as_samples, at_full_scale
from streambss.engine.storage import archive
from streambss.methods.common.crosstalk import SoundEvidence
from streambss.methods.common.verdict import SoundAssessment
from streambss.methods.states.calibration.matching import Match
from streambss.methods.states.method import StateMethod
from streambss.methods.states.verdict.decision import TOO_EARLY, TOO_SHORT, Assessment, StateEvidence

log = logging.getLogger("streambss")


@dataclass
class Progress:
    channels: int | None = None
    samples_seen: int = 0
    skipped_samples: int = 0
    rebuild_due: int = 0


class Separator:
    """Separates a stream blind, learning as it goes.

    Args:
        rate_hz: Samples a second.
        mode: For states, "spectral" (audio, through the log mel front end) or "sensors" (measurements
            as they are). For sounds, "room" (microphones with echo) or "waveform" (channels mixed sample
            by sample). By default "sensors" below 8 kHz, else "spectral" for one channel and "room" for more.
        sources: Each source's dimensions. By default, their number and dimensions are found.
        route: "integrated", or "invariants" to read σ off the invariant curves as the paper does.
        memory_s: The time over which the moments forget by a factor of e; `math.inf` for never.
            By default, 120,000 rows of states, 60 s in a room, and 600 s of waveforms.
        profiles: See `use_profiles`.

    Attributes:
        sources, names, columns: The present sources' dimensions and names, and σ's column names.
        layout: Those column names by source.
        channel_names: Saved with the model, so that a command can find its columns in another table.
        frozen: Set it to keep the map as it is. Rows are still tested, so the verdict stays true.
        executor: Set it to have rebuilds run there and be adopted when ready. Without one,
            `process` completes each rebuild, and the result does not depend on block sizes.
    """

    def __init__(
        self,
        *,
        rate_hz: float,
        mode: str | None = None,
        sources: Sequence[int] | None = None,
        route: str = DEFAULT_ROUTE,
        memory_s: float | None = None,
        profiles: Iterable[Profile | str | PathLike[str]] = (),
    ) -> None:
        if isinstance(sources, str) or not isinstance(sources, Iterable | None):
            raise StreambssError(f"sources lists each source's dimensions, such as (1, 1), not {sources!r}")
        shape = None if sources is None else tuple(sources)
        check_mode(mode)
        self.settings = Settings(rate_hz, mode, shape, route, memory_s)
        self.channel_names: tuple[str, ...] = ()
        self.frozen = False
        self.executor: Executor | None = None
        self._progress = Progress()
        self._method: Method | None = None  # made once the number of channels is known
        self._backlog = Backlog()
        self._rebuild_wanted = False
        self._rebuilding: Future[Any] | None = None
        self._takes: tuple[Reference, ...] = ()  # until there is a method to hold them
        self.use_profiles(profiles)

    @property
    def mode(self) -> str:
        """A default is settled by the first block; until then it is that for one channel."""
        return mode_for(self.settings, 1)

    @property
    def verdict(self) -> Verdict:
        return self._assessment.verdict

    @property
    def reason(self) -> str:
        """The verdict in plain words."""
        return self._assessment.reason

    @property
    def evidence(self) -> StateEvidence | SoundEvidence | None:
        """The figures behind the verdict, once there has been a test."""
        return self._assessment.evidence

    @property
    def invariant_maps(self) -> tuple[InvariantMap, ...]:
        """I_A, I_B, … with step 5's finding for each, in the order of `names`."""
        return self._method.learnt.invariant_maps if self._method else ()

    @property
    def models_adopted(self) -> int:
        return self._method.learnt.models_adopted if self._method else 0

    @property
    def learnt_s(self) -> float:
        """Seconds learnt from, over all streams. Gaps and digital silence do not count."""
        return self._method.learnt_s if self._method else 0.0

    @property
    def dimensions(self) -> dict[str, int]:
        """`sources` by name."""
        return dimensions_of(self.layout)

    @property
    def learnt(self) -> Any:
        """The mode's own state, for the report. Its form is not fixed."""
        return self._method and self._method.learnt

    @property
    def calibrations(self) -> dict[str, Calibration]:
        """How each profile stands, by its name."""
        return {
            match.take.name: Calibration(
                match.finding, match.reason, None if match.identity is None else self._letter(match.identity)
            )
            for match in self._matches
        }

    @property
    def profile_layout(self) -> Layout:
        """Each profile's columns, matched or not."""
        return {m.take.name: calibrated_columns(m.take.name, m.take.coordinates) for m in self._matches}

    @property
    def channels(self) -> int | None:
        """Fixed by the first block."""
        return self._progress.channels

    @property
    def samples_seen(self) -> int:
        return self._progress.samples_seen

    @property
    def skipped_samples(self) -> int:
        """This stream's samples that were not finite."""
        return self._progress.skipped_samples

    def use_profiles(self, profiles: Iterable[Reference | str | PathLike[str]]) -> None:
        """Publish the source that fits each profile, or file of one, under its name and in its coordinates.

        They replace any earlier ones.
        """
        given = [profiles] if isinstance(profiles, Reference | str | PathLike) else profiles
        takes = tuple(one if isinstance(one, Reference) else Profile.load(one) for one in given)
        if len({take.name for take in takes}) < len(takes):
            raise StreambssError("two profiles have the same name; make one again with another")
        if takes:
            require_states(self.mode)
        self.catch_up()
        self._takes = takes
        if isinstance(self._method, StateMethod):
            with _thread_pools().limit(limits=1):
                self._method.calibrate(takes)
        self._name_sources()

    def process(self, block: ArrayLike) -> Chunk:
        """Learn from the next samples, (samples, channels) or (samples,), and return their rows.

        There are no rows where a sample is not finite, and no states before the first model. A chunk
        ends where the sources change, and the rest comes with the next call.
        """
        samples = self._as_samples(block)
        if not len(samples):
            return self._release([])
        method, progress = self._method_for(samples.shape[1]), self._progress
        self.tend()
        parts = []
        while len(samples):
            until_glance = method.glance_samples - progress.samples_seen % method.glance_samples
            count = min(
                PIECE_SAMPLES, progress.rebuild_due - progress.samples_seen, until_glance, len(samples)
            )
            piece, samples = samples[:count], samples[count:]
            parts.append(method.update(self._counted(piece), self.frozen))
            is_due = count == until_glance and method.is_alarmed(self.frozen)
            if progress.samples_seen == progress.rebuild_due:
                is_due, progress.rebuild_due = True, method.next_rebuild(progress.samples_seen)
            if is_due and self.executor:
                self._rebuild_wanted = True
            elif is_due:
                before = self._chunk([])
                self._adopt(method, partial(rebuild, method.snapshot(self.frozen)))
                if self.names != before.names:
                    self._backlog.hold(with_rows(before, parts))
                    parts = []
        return self._release(parts)

    def tend(self) -> None:
        """With an executor, adopt a finished rebuild and start one that is due.

        `process` begins with this. Call it once a chunk is delivered, and the next will be quicker.
        """
        if self._method and self._rebuilding and self._rebuilding.done():
            self._adopt_finished(self._method)
        if self._method and self.executor and self._rebuild_wanted and not self._rebuilding:
            self._rebuild_wanted = False
            self._rebuilding = self.executor.submit(rebuild, self._method.snapshot(self.frozen))

    def catch_up(self) -> None:
        """With an executor, wait for the rebuilds that are due."""
        self.tend()
        while self._method and self._rebuilding:
            self._adopt_finished(self._method)
            self.tend()

    def flush(self) -> Chunk:
        """End the stream: finish the rebuilds that are due, and return any rows still held.

        If the sources changed more than once within the last block, call it until it returns no rows.
        """
        self.catch_up()
        return self._release([self._method.drain()] if self._method else [])

    def conclusion(self) -> tuple[Verdict, str]:
        """The verdict and reason for a stream that ends here, when `learning` is no answer."""
        assessment = TOO_SHORT if self.verdict == Verdict.LEARNING else self._assessment
        return assessment.verdict, assessment.reason

    def linear_sources(self) -> LinearSources | None:
        """Whether a constant matrix separates the sources too, and which. None unless they are separable."""
        return self._method.linear_sources() if self._method and self.verdict == Verdict.SEPARABLE else None

    def process_whole(self, blocks: Iterable[ArrayLike]) -> Iterator[Chunk]:
        """Learn from a whole recording, an array or its blocks, without forgetting; then yield its rows.

        It counts as a new stream. The verdict comes from stretches that were held out of the fit.
        """
        self.restart()
        pieces = self._pieces([np.asarray(blocks)] if hasattr(blocks, "shape") else blocks)
        if (first := next(pieces, None)) is None:
            raise StreambssError("the recording holds no samples; check how it was made")
        method = self._method_for(first.shape[1])
        with _thread_pools().limit(limits=1):
            parts = method.learn_whole(map(self._counted, chain([first], pieces)), self.frozen)
        self._name_sources()
        self._progress.rebuild_due = method.next_rebuild(self._progress.samples_seen)
        return (self._chunk([part]) for part in parts)

    def transform(self, samples: ArrayLike) -> Chunk:
        """Apply the present map to a recording, learning nothing. Times count from its start."""
        return self._chunk(list(self._method.apply(self._pieces([samples]))) if self._method else [])

    def restart(self) -> None:
        """Begin a new stream with what has been learnt: time starts at 0, and the verdict anew."""
        self.flush()
        self._backlog = Backlog()
        self._progress = Progress(self.channels)
        if self._method:
            self._method.restart()
            self._progress.rebuild_due = self._method.next_rebuild(0)

    def prepare(self, channels: int) -> float:
        """Compile now, so that the first block is not late. Returns the output's rows a second."""
        method = self._method_for(channels)
        method.warm_up()
        return method.row_rate_hz

    def save(self, path: str | PathLike[str]) -> None:
        """Write everything learnt, replacing `path` atomically."""
        self.saver()(path)

    def saver(self) -> Callable[[str | PathLike[str]], None]:
        """A function that saves the present state, from any thread and whatever is learnt meanwhile."""
        learnt = self.learnt
        parts = {
            "settings": self.settings,
            "progress": self._progress,
            "backlog": self._backlog,
            "channel_names": self.channel_names,
            "learnt": learnt,
            "takes": None if learnt else self._takes,
        }
        return partial(archive.write, archive.pack(parts, "model"))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Separator":
        """Carry on exactly where `save` left off. For another recording, call `restart` next."""
        with archive.reading(Path(path), "model") as arrays:
            takes = archive.unpack(arrays, "takes", tuple[Reference, ...] | None)
            separator = cls(**vars(archive.unpack(arrays, "settings", Settings)), profiles=takes or ())
            progress = archive.unpack(arrays, "progress", Progress)
            if progress.channels is not None:
                if not 0 <= progress.samples_seen < progress.rebuild_due:
                    raise ValueError("the next rebuild is in the past")
                method = separator._method_for(progress.channels)
                method.restore(archive.unpack(arrays, "learnt", type(method.learnt)))
                separator._name_sources()
            separator._progress = progress
            separator.channel_names = archive.unpack(arrays, "channel_names", tuple[str, ...])
            separator._backlog = archive.unpack(arrays, "backlog", Backlog)
        return separator

    @property
    def _assessment(self) -> Assessment | SoundAssessment:
        return self._method.learnt.assessment if self._method else TOO_EARLY

    @property
    def _matches(self) -> tuple[Match, ...]:
        if isinstance(self._method, StateMethod):
            return self._method.matches
        return tuple(map(Match, self._takes))

    def _method_for(self, channels: int) -> Method:
        if self._method is None:
            if not 1 <= channels <= MOST_CHANNELS:
                raise StreambssError(
                    f"there are {channels} channels, and 1 to {MOST_CHANNELS} are supported; "
                    "check that time runs along axis 0"
                )
            settings = replace(self.settings, mode=(mode := mode_for(self.settings, channels)))
            if self._takes:
                require_states(mode)
            self._method, self.settings = MODES[mode](settings, channels), settings
            self._progress = Progress(channels, rebuild_due=self._method.next_rebuild(0))
            self.use_profiles(self._takes)
        elif channels != self._progress.channels:
            raise StreambssError(
                f"the input has {channels} channel(s) but the model has {self.channels}; "
                "give it the same channels, or start a new model"
            )
        return self._method

    def _as_samples(self, block: ArrayLike) -> np.ndarray:
        samples = as_samples(given := np.asarray(block))
        if given.dtype.kind != "f" and mode_for(self.settings, samples.shape[1]) in SOUND_MODES:
            return at_full_scale(samples, given.dtype)
        return samples

    def _pieces(self, blocks: Iterable[ArrayLike]) -> Iterator[np.ndarray]:
        for samples in map(self._as_samples, blocks):
            for start in range(0, len(samples), PIECE_SAMPLES):
                self._method_for(samples.shape[1])
                yield samples[start : start + PIECE_SAMPLES]

    def _counted(self, samples: np.ndarray) -> np.ndarray:
        self._progress.samples_seen += len(samples)
        if np.count_nonzero(finite := np.isfinite(samples)) < samples.size:
            self._progress.skipped_samples += int(np.count_nonzero(~finite.all(axis=1)))
        return samples

    def _adopt_finished(self, method: Method) -> None:
        assert self._rebuilding
        finished, self._rebuilding = self._rebuilding, None
        self._adopt(method, finished.result)

    def _adopt(self, method: Method, rebuilt: Callable[[], Any]) -> None:
        try:
            outcome = rebuilt()
        except Exception as error:
            log.warning("a rebuild failed, so the last model stays in use: %r", error)
        else:
            method.adopt(outcome)
            self._name_sources()

    def _name_sources(self) -> None:
        sizes = self._method.sources if self._method else dict(enumerate(self.settings.sources or ()))
        profiles, calibrated = (
            {match.identity: match.take.name for match in self._matches},
            self.profile_layout,
        )
        self.sources: tuple[int, ...] = tuple(sizes.values())
        self.names = tuple(profiles.get(identity) or self._letter(identity) for identity in sizes)
        self.layout: Layout = {
            name: calibrated.get(name) or numbered_columns(name, size)
            for name, size in zip(self.names, self.sources, strict=True)
        }
        self.columns = columns_of(self.layout)

    def _letter(self, identity: int) -> str:
        return source_name(identity, [match.take.name for match in self._matches])

    def _release(self, parts: list[TimedRows]) -> Chunk:
        return self._backlog.exchange(self._chunk(parts))

    def _chunk(self, parts: list[TimedRows]) -> Chunk:
        rows = joined_rows(parts, sum(self.sources))
        return Chunk(*rows, self.sources, self.names, self.verdict, self.models_adopted, self.columns)


def rebuild(snapshot: Snapshot) -> Any:
    """On one thread: the matrices are too small to gain from more, and sums keep one order."""
    with _thread_pools().limit(limits=1):
        return snapshot.rebuild()


_thread_pools = cache(ThreadpoolController)
