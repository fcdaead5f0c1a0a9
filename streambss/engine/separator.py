"""The engine's public face: samples in, separated rows out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import chain
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from streambss.core.arrays import Arrays, optional
from streambss.core.contract import Method, MethodStatus, TimedRows
from streambss.core.errors import StreambssError
from streambss.core.reference import Reference
from streambss.core.results import InvariantMap, LinearSources, ProfileMatch
from streambss.core.settings import DEFAULT_ROUTE, MOST_CHANNELS, Settings
from streambss.core.threads import single_threaded
from streambss.core.verdict import TOO_EARLY, Evidence, ReasonCode, Verdict, undecided
from streambss.engine.backlog import Backlog, joined_rows, with_rows
from streambss.engine.channel_selector import ChannelSelector, LeftOut
from streambss.engine.chunk import Chunk
from streambss.engine.cleaner import Cleaner, Edit
from streambss.engine.mne_raw import as_frame, is_raw, with_values
from streambss.engine.modes import MODES, check_mode, gives_sound, mode_for, require_remixing, require_states
from streambss.engine.names import (
    Layout,
    calibrated_columns,
    columns_of,
    dimensions_of,
    numbered_columns,
    source_names,
)
from streambss.engine.profile import Calibration, calibrations_of, loaded_profiles
from streambss.engine.samples import (
    are_distinct_names,
    as_samples,
    at_full_scale,
    check_width,
    column_names,
    in_pieces,
    of_width,
    sample_type,
    with_columns,
)
from streambss.engine.storage import archive
from streambss.engine.stream import Stream, use_references
from streambss.engine.wording import Finding, finding_of


class Separator:
    """Separates a stream blind, learning as it goes.

    Args:
        rate_hz: Samples a second.
        mode: For states, "spectral" (audio, through the log mel front end) or "sensors" (measurements
            as they are). For sounds, "room" (microphones with echo) or "waveform" (channels mixed sample
            by sample). By default "sensors" below 8 kHz, else "spectral" for one channel and "room" for more.
        sources: Each source's dimensions, or a number of one-dimensional sources. By default,
            their number and dimensions are found.
        route: "integrated", or "invariants" to read σ off the invariant curves as the paper does.
        memory_s: The time over which the moments forget by a factor of e; `math.inf` for never.
            By default, 120,000 steps of states, 60 s in a room, and 600 s of waveforms.
        as_heard_at: In a room, give each source as this microphone (from 1) heard it, echo included.
            By default the late echo is removed, and each source is as at its own best microphone.
        band_hz: For sensors, keep only this band, (low, high). A low edge of 0 keeps the slowest motion too.
        notch_hz: For sensors, remove this frequency, such as that of the mains.
        history_s: For sensors, let σ use this much of the recent past. It may then have more coordinates
            than there are channels.
        profiles: See `use_profiles`.

    Attributes:
        sources, names, columns: The present sources' dimensions and names, and σ's column names.
        layout: Those column names by source.
        channel_names: From the first data frame, or from a command's table. They are saved with the model,
            and find the same channels in another frame or table, in any order.
        frozen: Set it to keep the map as it is. Rows are still tested, so the verdict stays true.
        executor: Set it to have rebuilds run there and be adopted when ready. Without one,
            `process` completes each rebuild, and the result does not depend on block sizes.
    """

    def __init__(
        self,
        *,
        rate_hz: float,
        mode: str | None = None,
        sources: Sequence[int] | int | None = None,
        route: str = DEFAULT_ROUTE,
        memory_s: float | None = None,
        as_heard_at: int | None = None,
        band_hz: Sequence[float] | None = None,
        notch_hz: float | None = None,
        history_s: float | None = None,
        profiles: Iterable[Reference | str | PathLike[str]] = (),
    ) -> None:
        if isinstance(sources, Integral):
            sources = (1,) * min(int(sources), MOST_CHANNELS + 1)
        if isinstance(sources, str) or not isinstance(sources, Iterable | None):
            raise StreambssError(f"sources lists each source's dimensions, such as (1, 1), not {sources!r}")
        check_mode(mode)
        sources = None if sources is None else tuple(sources)
        band = None if band_hz is None else tuple(np.ravel(band_hz).tolist())
        self.settings = Settings(
            rate_hz, mode, sources, route, memory_s, as_heard_at, band, notch_hz, history_s
        )
        self.channel_names: tuple[str, ...] = ()
        self.frozen = False
        self.executor: Executor | None = None
        self._stream: Stream | None = None  # started once the number of channels is known
        self._references: tuple[Reference, ...] = ()  # the profiles, until there is a stream to hold them
        self._backlog = Backlog()
        self.use_profiles(profiles)

    @property
    def mode(self) -> str:
        """A default is settled by the first block; until then it is that for one channel."""
        return mode_for(self.settings, 1)

    @property
    def method(self) -> Method | None:
        """The mode's own object, for the report's figures. Its form may change between versions."""
        return self._stream.method if self._stream else None

    @property
    def verdict(self) -> Verdict:
        return self._status.assessment.verdict

    @property
    def reason(self) -> str:
        """The verdict in plain words."""
        return self.finding().reason

    @property
    def reason_code(self) -> str:
        """The same for programs: a name that does not change, such as "too_little_data"."""
        return self.finding().reason_code

    @property
    def evidence(self) -> Evidence | None:
        """The figures behind the verdict, once there has been a test."""
        return self._status.assessment.evidence

    @property
    def invariant_maps(self) -> tuple[InvariantMap, ...]:
        """I_A, I_B, … with step 5's finding for each, in the order of `names`."""
        geometry = self.method and self.method.geometry
        return geometry.invariant_maps if geometry else ()

    @property
    def models_adopted(self) -> int:
        return self._status.models_adopted

    @property
    def learnt_s(self) -> float:
        """Seconds learnt from, over all streams. Gaps and digital silence do not count."""
        return self.method.status().learnt_s if self.method else 0.0

    @property
    def dimensions(self) -> dict[str, int]:
        """`sources` by name."""
        return dimensions_of(self.layout)

    @property
    def calibrations(self) -> dict[str, Calibration]:
        """How each profile stands, by its name."""
        return calibrations_of(self._matches)

    @property
    def profile_layout(self) -> Layout:
        """Each profile's columns, matched or not."""
        references = (match.reference for match in self._matches)
        return {own.name: calibrated_columns(own.name, own.coordinates) for own in references}

    @property
    def channels(self) -> int | None:
        """Fixed by the first block."""
        return self._stream.selector.channels if self._stream else None

    @property
    def left_out_channels(self) -> LeftOut:
        """The channels that have had no signal of their own, by index from 0, with the reason."""
        return self._stream.left_out() if self._stream else {}

    @property
    def mixing(self) -> np.ndarray:
        """(channels, N): each source's weights on the channels. For a bent map, its least-squares matrix."""
        stream = self._learnt_stream()
        return stream.selector.to_all_channels(stream.remixing.mixing().T).T

    @property
    def samples_seen(self) -> int:
        return self._stream.samples_seen if self._stream else 0

    @property
    def skipped_samples(self) -> int:
        """This stream's samples that were not finite."""
        return self._stream.skipped_samples if self._stream else 0

    def finding(self, *, ended: bool = False) -> Finding:
        """The verdict with its reason. For a stream that has `ended`, `learning` becomes `undecided`."""
        is_too_short = ended and self.verdict == Verdict.LEARNING
        assessment = undecided(ReasonCode.TOO_SHORT) if is_too_short else self._status.assessment
        return finding_of(assessment, MODES[self.mode])

    def linear_sources(self) -> LinearSources | None:
        """Whether a constant matrix separates the sources too, and which.

        None unless the map is linear, or the sources are separable.
        """
        return self._stream.linear_sources() if self._stream else None

    def use_profiles(self, profiles: Iterable[Reference | str | PathLike[str]]) -> None:
        """Publish the source that fits each profile, or file of one, under its name and in its coordinates.

        They replace any earlier ones.
        """
        if references := loaded_profiles(profiles):
            require_states(self.mode)
        self.catch_up()
        if self.method:
            use_references(self.method, references)
        else:
            self._references = references
        self._refresh()

    def prepare(self, channels: int) -> float:
        """Compile now, so that the first block is not late. Returns the output's rows a second."""
        stream = self._stream_for(channels)
        stream.selector.observe(np.empty((0, channels)))
        stream.method.compile()
        return stream.method.row_rate_hz

    def process(self, block: ArrayLike) -> Chunk:
        """Learn from the next samples, (samples, channels) or (samples,), and return their rows.

        There are no rows where a sample is not finite, and no states before the first model. A chunk
        ends where the sources change, and the rest comes with the next call.
        """
        samples, parts = self._as_samples(block), list[TimedRows]()
        if not len(samples):
            return self._backlog.exchange(self._chunk(parts))
        stream = self._stream_for(samples.shape[1])
        self.tend()
        while len(samples):
            count = stream.samples_until_check()
            parts.append(stream.process(samples[:count], self.frozen))
            samples = samples[count:]
            if (
                stream.is_channel_check_due
                and not self.frozen
                and (last := stream.check_channels()) is not None
            ):
                parts = self._refresh(parts + last)
            if stream.schedule.is_due and not self.executor:
                stream.schedule.rebuild_here(self.frozen)
                parts = self._refresh(parts)
        return self._backlog.exchange(self._chunk(parts))

    def tend(self) -> None:
        """With an executor, adopt a finished rebuild and start one that is due.

        `process` begins with this. Call it once a chunk is delivered, and the next will be quicker.
        """
        if self._stream and self._stream.schedule.tend(self.executor, self.frozen):
            self._refresh()

    def catch_up(self) -> None:
        """With an executor, wait for the rebuilds that are due."""
        if self._stream and self._stream.schedule.tend(self.executor, self.frozen, wait=True):
            self._refresh()

    def flush(self) -> Chunk:
        """End the stream: finish the rebuilds that are due, and return any rows still held.

        If the sources changed more than once within the last block, call it until it returns no rows.
        """
        self.catch_up()
        return self._backlog.exchange(self._chunk(self._stream.flush() if self._stream else []))

    def process_whole(self, blocks: Iterable[ArrayLike]) -> Iterator[Chunk]:
        """Learn from a whole recording, an array or its blocks, without forgetting; then yield its rows.

        It counts as a new stream. The verdict comes from segments that were held out of the fit.
        """
        self.restart()
        if isinstance(blocks, np.ndarray) and blocks.ndim in (1, 2):
            blocks = in_pieces([blocks])  # cut first, so that no copy of the whole is made
        elif hasattr(blocks, "shape") or is_raw(blocks):
            blocks = [self._as_table(cast(ArrayLike, blocks), skips_bad_spans=True)]
        pieces = in_pieces(map(self._as_samples, blocks))
        if (first := next(pieces, None)) is None:
            raise StreambssError("the recording holds no samples; check how it was made")
        selector = self._selector_for(first.shape[1])
        pieces = of_width(chain([first], pieces), selector.channels)
        if not (self._stream and self.frozen):
            pieces = selector.scan(pieces)
        if self._stream and not self.frozen:
            self._stream.check_channels()
        with single_threaded():
            parts = (self._stream or self._start(selector)).fit_whole(pieces, self.frozen)
        self._refresh()
        return (self._chunk([part]) for part in parts)

    def transform(self, samples: ArrayLike) -> Chunk:
        """Apply the present map to a recording, learning nothing. Times count from its start."""
        if not (stream := self._stream):
            return self._chunk([])
        pieces = of_width(in_pieces([self._as_samples(samples)]), stream.selector.channels)
        return self._chunk(list(stream.method.transform(map(stream.selector.select, pieces))))

    def fit(self, samples: ArrayLike) -> Self:
        """Learn from a whole recording: an array, a data frame or an MNE `Raw`. See `process_whole`."""
        self.process_whole(cast(Any, samples) if hasattr(samples, "shape") or is_raw(samples) else [samples])
        return self

    def clean(self, samples: Any, remove: Iterable[str] | str = ()) -> Any:
        """The measurements without the sources of those names, by the present map. For `sensors` mode.

        An array gives an array, and a data frame or an MNE `Raw` gives a copy with the rest of it unchanged.
        If a sample lacks a value, its sources are unknown, so it is NaN on all the channels in use.
        """
        cleaner = self.cleaner(remove)
        cleaner.require_sources()
        return cleaner(samples)

    def cleaner(self, remove: Iterable[str] | str) -> Cleaner:
        """`clean` for a stream: call the result with each block, after `process`."""
        require_remixing(self.mode)
        return Cleaner(self, lambda: self._stream, self._edited, remove)

    def inverse_transform(self, sigma: ArrayLike) -> np.ndarray:
        """The measurements (rows, channels) at those values of σ, without their noise. For `sensors` mode."""
        stream, values = self._learnt_stream(), as_samples(sigma)
        if self._matches:
            raise StreambssError(
                "calibrated coordinates cannot be mapped back; use `clean`, or drop the profiles"
            )
        if values.shape[1] != len(self.columns):
            raise StreambssError(f"σ has {len(self.columns)} column(s), not {values.shape[1]}")
        return stream.selector.to_all_channels(stream.remixing.measurements(values), are_changes=False)

    def restart(self) -> None:
        """Begin a new stream with what has been learnt: time starts at 0, and the verdict anew."""
        self.flush()
        self._backlog = Backlog()
        if self._stream:
            self._stream.restart()
        self._refresh()

    def save(self, path: str | PathLike[str]) -> None:
        """Write everything learnt, replacing `path` atomically."""
        self.saver()(path)

    def saver(self) -> Callable[[str | PathLike[str]], None]:
        """A function that saves the present state, from any thread and whatever is learnt meanwhile."""
        arrays: Arrays = {
            "settings": self.settings.to_arrays(),
            "channel_names": tuple(self.channel_names),
            "profiles": [reference.to_arrays() for reference in self._references],
            # Rows of sound that are still held would be a conversation.
            "backlog": (Backlog() if gives_sound(self.mode) else self._backlog).to_arrays(),
            "stream": optional(self._stream),
        }
        return partial(archive.write, archive.pack(arrays, "model"))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Carry on where `save` left off. For another recording, call `restart` next."""
        with archive.reading(Path(path), "model") as saved:
            settings = Settings.from_arrays(saved.part("settings"))
            separator = cls(**vars(settings), profiles=map(Reference.from_arrays, saved.parts("profiles")))
            separator.channel_names = saved.texts("channel_names")
            separator._backlog = Backlog.from_arrays(saved.part("backlog"))
            if stream := saved.optional("stream"):
                separator._stream = Stream.from_arrays(stream, settings)
        separator._refresh()
        return separator

    def _stream_for(self, channels: int) -> Stream:
        selector = self._selector_for(channels)
        return self._stream or self._start(selector)

    def _selector_for(self, channels: int) -> ChannelSelector:
        check_width(channels, self.channels)
        if self._stream:
            return self._stream.selector
        return ChannelSelector(channels, MODES[mode_for(self.settings, channels)].takes_sound)

    def _start(self, selector: ChannelSelector) -> Stream:
        self._stream = stream = Stream.start(self.settings, selector, self._references)
        self.settings, self._references = stream.settings, ()
        self._refresh()
        return stream

    def _learnt_stream(self) -> Stream:
        if not (self._stream and self.models_adopted):
            raise StreambssError(f"no map has been learnt: {self.reason}")
        return self._stream

    def _edited(self, samples: Any, edit: Edit) -> Any:
        """A copy of the same kind, in which `edit` has changed the channels in use, piece by piece."""
        edited = self._as_samples(table := self._as_table(samples))
        for piece in in_pieces([edited]):
            piece[:] = edit(piece)
        if not hasattr(table, "isetitem"):  # so it is not a pandas frame
            return edited if np.ndim(samples) > 1 else edited[:, 0]
        names = column_names(table) if are_distinct_names(self.channel_names) else ()
        if is_raw(samples):
            return with_values(samples, self.channel_names if names else list(cast(Any, table)), edited)
        frame = samples.copy()
        frame.isetitem(
            list(map(names.index, self.channel_names) if names else range(edited.shape[1])), edited
        )
        return frame

    def _as_table(self, block: ArrayLike, skips_bad_spans: bool = False) -> ArrayLike:
        if not is_raw(block):
            return block
        names = self.channel_names if are_distinct_names(self.channel_names) else ()
        return as_frame(block, names, self.settings.rate_hz, skips_bad_spans)

    def _as_samples(self, block: ArrayLike) -> np.ndarray:
        if not isinstance(block, np.ndarray):
            block = self._as_table(block)
        if (names := column_names(block)) and are_distinct_names(self.channel_names):
            block = with_columns(block, self.channel_names)
        samples, given = as_samples(block), sample_type(block)
        if names and not self.channel_names:
            check_width(len(names), self.channels)
            self.channel_names = names
        if given.kind not in "iu":
            return samples
        is_pcm = (
            self._stream.scales_pcm
            if self._stream
            else gives_sound(mode_for(self.settings, samples.shape[1]))
        )
        return at_full_scale(samples, given) if is_pcm else samples

    def _refresh(self, parts: Sequence[TimedRows] = ()) -> list[TimedRows]:
        """Read the status again, and name the sources.

        `parts` are rows of the sources so far. They are returned, or go to the backlog if the names changed.
        """
        before = self._chunk([]) if parts else None
        self._status: MethodStatus = (
            self._stream.status()
            if self._stream
            else MethodStatus(dict(enumerate(self.settings.sources or ())), TOO_EARLY, 0, 0.0)
        )
        self._matches: tuple[ProfileMatch, ...] = (
            self._stream.matches() if self._stream else tuple(map(ProfileMatch, self._references))
        )
        self.sources: tuple[int, ...] = tuple(self._status.sources.values())
        self.names = source_names(self._status.sources, {m.reference.name: m.identity for m in self._matches})
        self.layout: Layout = {
            name: self.profile_layout.get(name) or numbered_columns(name, size)
            for name, size in zip(self.names, self.sources, strict=True)
        }
        self.columns = columns_of(self.layout)
        if before and before.names != self.names:
            self._backlog.hold(with_rows(before, list(parts)))
            return []
        return list(parts)

    def _chunk(self, parts: list[TimedRows]) -> Chunk:
        rows = joined_rows(parts, sum(self.sources))
        return Chunk(*rows, self.sources, self.names, self.verdict, self.models_adopted, self.columns)
