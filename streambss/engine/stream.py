"""An input whose channels are known, with the method that separates it and that method's schedule."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self, cast

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.channels import Redundancy, RedundantChannel
from streambss.core.contract import Method, MethodStatus, Remixing, TimedRows
from streambss.core.errors import StreambssError
from streambss.core.reference import Reference
from streambss.core.results import LinearSources, ProfileMatch
from streambss.core.rows import are_all_within
from streambss.core.settings import MOST_CHANNELS, PIECE_SAMPLES, Settings
from streambss.core.threads import single_threaded
from streambss.core.verdict import Reason, Verdict
from streambss.engine.channel_selector import ChannelSelector, LeftOut
from streambss.engine.modes import MODES, gives_sound, mode_for, require_remixing, require_states
from streambss.engine.schedule import Schedule


class Stream:
    """If the channels in use change, a new method takes over, and starts learning afresh."""

    def __init__(
        self, settings: Settings, method: Method, selector: ChannelSelector, scales_pcm: bool
    ) -> None:
        self.settings = replace(settings, mode=method.settings.mode)
        self.method, self.selector, self.schedule = method, selector, Schedule(method)
        self.scales_pcm = scales_pcm  # whether integer samples are brought to a full scale of ±1
        self.samples_seen = self.skipped_samples = 0
        self._first_identity = 0  # added to the present method's identities
        self._next_identity = 0  # above all that have been published

    @classmethod
    def start(cls, settings: Settings, selector: ChannelSelector, references: Sequence[Reference]) -> Self:
        """If `selector` has scanned a recording, the default mode is that for the channels left."""
        if (settings.as_heard_at or 0) > selector.channels:
            raise StreambssError(
                f"as_heard_at is {settings.as_heard_at}, but there are {selector.channels} channel(s); "
                "choose one of them"
            )
        left_out = selector.redundant()
        if method := _method_without(left_out, selector, settings, references):
            selector.leave_out(left_out)
        else:
            method = start_method(settings, selector.channels, references)
        return cls(settings, method, selector, gives_sound(mode_for(settings, selector.channels)))

    def status(self) -> MethodStatus:
        status = self.method.status()
        sources = {self._first_identity + identity: size for identity, size in status.sources.items()}
        self._next_identity = max(self._next_identity, max(sources, default=-1) + 1)
        assessment, reason = status.assessment, status.assessment.reason
        if "channel" in reason.figures:  # the method counts only the channels in use
            figures = {
                **reason.figures,
                "channel": self.selector.used[int(reason.figures["channel"]) - 1] + 1,
            }
            assessment = replace(assessment, reason=Reason(reason.code, figures))
        return status._replace(sources=sources, assessment=assessment)

    def left_out(self) -> LeftOut:
        unused = (self.selector.used[k] for k in self.method.status().unused_channels)
        return dict(
            sorted(
                (
                    dict.fromkeys(unused, RedundantChannel(Redundancy.UNRELATED)) | self.selector.left_out
                ).items()
            )
        )

    def matches(self) -> tuple[ProfileMatch, ...]:
        return tuple(
            ProfileMatch(
                m.reference, m.code, None if m.identity is None else self._first_identity + m.identity
            )
            for m in (self.method.geometry.matches if self.method.geometry else ())
        )

    def samples_until_check(self) -> int:
        count = min(PIECE_SAMPLES, self.schedule.samples_until_check())
        if self.selector.is_settled:
            return count
        return min(count, self.selector.check_interval - self.samples_seen % self.selector.check_interval)

    def process(self, samples: np.ndarray, frozen: bool) -> TimedRows:
        """Takes at most `samples_until_check` samples."""
        if not self.selector.is_settled:
            self.selector.observe(samples)
        rows = self.method.process(self._counted(samples), frozen)
        self.schedule.advance(len(samples), frozen)
        return self._in_stream_time(rows)

    def flush(self) -> list[TimedRows]:
        return list(map(self._in_stream_time, self.method.flush()))

    @property
    def is_channel_check_due(self) -> bool:
        return not (self.selector.is_settled or self.samples_seen % self.selector.check_interval)

    def check_channels(self) -> list[TimedRows] | None:
        """If other channels should be used, start a method for them and return the old one's last rows."""
        old, selector, status = self.method, self.selector, self.method.status()
        # The sound modes have a model within a second, long before it is worth keeping.
        is_separable = status.assessment.verdict == Verdict.SEPARABLE
        if has_sources := is_separable if gives_sound(str(old.settings.mode)) else status.models_adopted > 0:
            selector.keep_those_in_use()
        if selector.used_without(left_out := selector.redundant()) == selector.used:
            selector.leave_out(left_out)
            return None
        references = [match.reference for match in self.matches()]
        if not (method := _method_without(left_out, selector, self.settings, references)):
            return None
        if has_sources and not old.settings.sources:  # the new method cannot tell which was which: new names
            self._first_identity = self._next_identity
        last_rows = self.flush()
        selector.leave_out(left_out)
        self.method, self.schedule = method, Schedule(method)
        return last_rows

    def fit_whole(self, pieces: Iterable[np.ndarray], frozen: bool) -> Iterator[TimedRows]:
        parts = self.method.fit_whole(map(self._counted, pieces), frozen)
        self.schedule = Schedule(self.method, self.samples_seen)
        return parts

    def restart(self) -> None:
        self.method.restart()
        self.schedule = Schedule(self.method)
        self.samples_seen = self.skipped_samples = 0

    def linear_sources(self) -> LinearSources | None:
        """A matrix over the channels has a column of zeros for each one that is left out."""
        found, averages = (
            self.method.linear_sources(),
            MODES[str(self.method.settings.mode)].averages_channels,
        )
        if found is None or found.unmixing is None or found.offset is None or averages:
            return found
        instants = len(found.offset) // len(self.selector.used)  # of a history
        to_input = np.kron(np.eye(instants), np.eye(self.selector.channels)[self.selector.used])
        return replace(found, unmixing=found.unmixing @ to_input, offset=found.offset @ to_input)

    @property
    def remixing(self) -> Remixing:
        require_remixing(str(self.settings.mode))
        return cast(Remixing, self.method.remixing)

    def to_arrays(self) -> Arrays:
        return {
            "channels": self.selector.channels,
            "selector": self.selector.to_arrays(),
            "method": self.method.to_arrays(),
            "schedule": self.schedule.to_arrays(),
            "scales_pcm": self.scales_pcm,
            "samples_seen": self.samples_seen,
            "skipped_samples": self.skipped_samples,
            "first_identity": self._first_identity,
            "next_identity": self._next_identity,
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, settings: Settings) -> Self:
        channels, mode = saved.integer("channels", least=1), MODES[str(settings.mode)]
        saved.require(channels <= MOST_CHANNELS, "channels")
        selector = ChannelSelector.from_arrays(saved.part("selector"), channels, mode.takes_sound)
        method = mode.method_type().from_arrays(
            saved.part("method"), _for_channels(settings, selector.used), len(selector.used)
        )
        stream = cls(settings, method, selector, saved.flag("scales_pcm"))
        stream.schedule = Schedule.from_arrays(saved.part("schedule"), method)
        stream.samples_seen = saved.integer("samples_seen", least=stream.schedule.samples_seen)
        stream.skipped_samples = saved.integer("skipped_samples", least=0)
        stream._first_identity = saved.integer("first_identity", least=0)
        stream._next_identity = saved.integer("next_identity", least=0)
        return stream

    def _counted(self, samples: np.ndarray) -> np.ndarray:
        """The channels in use."""
        samples = self.selector.select(samples)
        self.samples_seen += len(samples)
        if not are_all_within(samples, np.inf):
            self.skipped_samples += int(np.count_nonzero(~np.isfinite(samples).all(axis=1)))
        return samples

    def _in_stream_time(self, rows: TimedRows) -> TimedRows:
        """A method counts time from its own first sample."""
        earlier_samples = self.samples_seen - self.schedule.samples_seen
        return (
            (rows[0] + earlier_samples / self.method.settings.rate_hz, rows[1]) if earlier_samples else rows
        )


def start_method(settings: Settings, channels: int, references: Sequence[Reference] = ()) -> Method:
    mode = mode_for(settings, channels)
    if references:
        require_states(mode)
    if settings.as_heard_at and not MODES[mode].removes_echo:
        raise StreambssError(f"as_heard_at is for microphones in a room, not for {mode} mode; drop it")
    if settings.has_filters and not MODES[mode].has_filters:
        raise StreambssError(
            f"a band, a notch and a history are for sensors mode, not for {mode} mode; drop them"
        )
    method = MODES[mode].method_type()(replace(settings, mode=mode), channels)
    use_references(method, references)
    return method


def use_references(method: Method, references: Sequence[Reference]) -> None:
    if method.geometry:
        with single_threaded():
            method.geometry.use_references(references)
    elif references:
        raise StreambssError(f"{method.settings.mode} mode takes no profiles; drop them")


def _method_without(
    left_out: LeftOut, selector: ChannelSelector, settings: Settings, references: Sequence[Reference]
) -> Method | None:
    """None if the mode cannot work with the channels that would be left. Its verdict then names the cause."""
    with suppress(StreambssError):
        if used := selector.used_without(left_out):
            return start_method(_for_channels(settings, used), len(used), references)
    return None


def _for_channels(settings: Settings, used: list[int]) -> Settings:
    """A method numbers only the channels in use. If `as_heard_at` was left out, the first stands in."""
    if settings.as_heard_at is None:
        return settings
    channel = settings.as_heard_at - 1
    return replace(settings, as_heard_at=used.index(channel) + 1 if channel in used else 1)
