"""Sound files, decoded by FFmpeg through PyAV."""

import io
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, cast

import av
import numpy as np

from streambss.core.errors import StreambssError
from streambss.core.settings import MOST_CHANNELS
from streambss.engine.samples import at_full_scale
from streambss.io.sources.input_file import InputFile
from streambss.io.sources.source import RAW_FORMATS, Block, TableOptions, holds_nothing
from streambss.io.sources.wav_length import is_wav, length_note, reads_past_length

PADDING_S = 0.1  # a lossy encoder's padding may put lengths and times out by this much
LONGEST_GAP_S = 60.0  # a longer one is cut to this
# FFmpeg puts Ogg's channels in WAV's order of loudspeakers. These put them back as they are stored.
OGG_ORDERS = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 4, 5, 3],
    7: [0, 2, 1, 5, 6, 4, 3],
    8: [0, 2, 1, 6, 7, 4, 5, 3],
}
LIVE_PACKET_BYTES, PACKET_BYTES = 1024, 2**17  # of WAV; the first is the least that FFmpeg allows
LIVE_PACKET_S = 0.01  # of raw PCM
# PyAV 18, the last for Python 3.11, refuses tags that are not UTF-8 unless told. Later ones take any.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}

Frames = Iterator[av.AudioFrame | float]  # a number stands for the seconds that are lost


class AudioFile:
    mode: str | None = None
    channel_names: tuple[str, ...] = ()

    def __init__(self, file: InputFile, frames: Frames, stated_s: float | None, is_ogg: bool = False) -> None:
        self._file, self._stated_s = file, stated_s
        self.notes: list[str] = []
        if (first := next((frame for frame in frames if isinstance(frame, av.AudioFrame)), None)) is None:
            raise holds_nothing(file.name)
        self._frames = chain([first], frames)
        self.rate_hz: float = first.sample_rate
        self.channels: int = first.layout.nb_channels
        # Vorbis and Opus give floats, where FLAC in Ogg gives integers and keeps its order.
        is_reordered = is_ogg and first.format.name == "fltp" and first.layout.channels[0].name == "FL"
        self._order = (is_reordered and OGG_ORDERS.get(self.channels)) or slice(None)
        self.length = round(stated_s * self.rate_hz) if stated_s else None

    def blocks(self, size: int) -> Iterator[Block]:
        held, count = [], 0
        for samples in self._samples():
            held.append(samples)
            if (count := count + len(samples)) >= size:
                joined = np.concatenate(held) if count > len(samples) else samples
                *whole, rest = np.split(joined, range(size, count + 1, size))
                yield from (Block(block, time.perf_counter()) for block in whole)
                held, count = [rest], len(rest)
        if count:
            yield Block(np.concatenate(held), time.perf_counter())

    def _samples(self) -> Iterator[np.ndarray]:
        """Where sound is lost there is NaN, so that what follows keeps its place in time."""
        read_s, lost_at_s = 0.0, []
        for frame in self._frames:
            if isinstance(frame, float):
                lost_at_s.append(read_s)
                samples = np.broadcast_to(np.nan, (round(frame * self.rate_hz), self.channels))
            elif (frame.sample_rate, frame.layout.nb_channels) == (self.rate_hz, self.channels):
                samples = _as_floats(frame)[:, self._order]
            else:
                raise StreambssError(
                    f"{self._file.name} changes its rate or channels at {read_s:.1f} s; "
                    "give each of the recordings that were joined by itself"
                )
            read_s += len(samples) / self.rate_hz
            yield samples
        if lost_at_s:
            self.notes.append(
                f"sound is damaged or missing in {len(lost_at_s)} place(s), from {lost_at_s[0]:.1f} s"
            )
        if self._stated_s and read_s < self._stated_s - PADDING_S:
            self.notes.append(
                f"it is cut short or damaged: {read_s:.1f} s were read "
                f"of the {self._stated_s:.1f} s that its header gives"
            )
        elif note := length_note(self._file):
            self.notes.append(note)


@contextmanager
def open_audio(file: InputFile, options: TableOptions) -> Iterator[AudioFile]:
    """Any sound that FFmpeg reads, the first sound track of a video, or PCM with no header."""
    if options.raw:
        yield AudioFile(file, _raw_frames(file, options.raw, options), None)
        return
    # With only its own protocol allowed, a playlist cannot make FFmpeg fetch anything.
    settings = {"protocol_whitelist": "file" if file.path else "fd"}
    settings |= {} if file.path else {"fd": str(file.stream.fileno())}
    settings |= {"ignore_length": "1"} if reads_past_length(file) else {}
    settings |= {"analyzeduration": "1"} if options.is_live else {}
    if is_wav(file.head):
        settings["max_size"] = str(PACKET_BYTES if file.is_regular or options.is_whole else LIVE_PACKET_BYTES)
    container, has_length = _opened(file, settings)
    with container:
        if not container.streams.audio:
            raise StreambssError(f"{file.name} has no sound track; choose another file")
        track = container.streams.audio[0]
        has_length &= "ignore_length" not in settings
        stated_s = float(track.duration * (track.time_base or 0)) if has_length and track.duration else None
        # After damage, the times that FFmpeg gives to FLAC's frames are wrong.
        frames = _decoded(container.demux(track), file, has_times=container.format.name != "flac")
        yield AudioFile(file, frames, stated_s, is_ogg=container.format.name == "ogg")


def _as_floats(frame: av.AudioFrame) -> np.ndarray:
    """(samples, channels), with a full scale of ±1."""
    values = frame.to_ndarray()
    samples = values.T if frame.format.is_planar else values.reshape(frame.samples, -1)
    return at_full_scale(samples, values.dtype).astype(float, copy=False)


def _opened(file: InputFile, settings: dict[str, str]) -> tuple["av.container.InputContainer", bool]:
    """And whether its length comes from a header. Only FFmpeg's log tells when it is a guess."""
    av.logging.set_level(av.logging.WARNING)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as log, _reporting_errors(file):
            # FFmpeg reads by itself: PyAV would swallow a Ctrl-C that came while it read a Python file.
            url = f"file:{file.path}" if file.path else "fd:"
            container = av.open(url, container_options=settings, **ANY_TAGS)
    finally:
        av.logging.set_level(None)
    return container, not any("Estimating duration" in message for *_, message in log)


def _decoded(packets: Iterator[av.Packet], file: InputFile, has_times: bool) -> Frames:
    """If the frames' times can be trusted, they tell how much is lost."""
    expected_s, is_damaged = None, False
    with _reporting_errors(file):
        for packet in packets:
            try:
                frames = cast(list[av.AudioFrame], packet.decode())
            except av.FFmpegError:
                frames, is_damaged = [], True
            for frame in frames:
                time_s = frame.time if has_times else None
                late_s = 0.0 if time_s is None or expected_s is None else time_s - expected_s
                if is_damaged or late_s > PADDING_S:
                    yield min(max(late_s, 0.0), LONGEST_GAP_S)
                expected_s = None if time_s is None else time_s + frame.samples / frame.sample_rate
                is_damaged = False
                yield frame


def _raw_frames(file: InputFile, form: str, options: TableOptions) -> Frames:
    """The packets are cut here, because FFmpeg's own would hold a live pipe back by 0.1 s."""
    rate_hz, channels = options.rate_hz or options.model_rate_hz, options.channels
    if not (rate_hz and rate_hz % 1 == 0 and rate_hz < 2**31 and channels and channels <= MOST_CHANNELS):
        raise StreambssError(
            "raw PCM does not say its own rate and channels; "
            f"give a whole --rate, and up to {MOST_CHANNELS} --channels"
        )
    codec = cast(av.AudioCodecContext, av.CodecContext.create(f"pcm_{form}", "r"))
    codec.sample_rate, codec.layout = int(rate_hz), f"{channels}C"
    reader, width = io.BufferedReader(file.stream), RAW_FORMATS[form] * channels
    packet_bytes = width * (math.ceil(LIVE_PACKET_S * rate_hz) if options.is_live else 2**12)
    while len(data := reader.read(packet_bytes)) >= width:
        yield from codec.decode(av.Packet(data[: len(data) // width * width]))


@contextmanager
def _reporting_errors(file: InputFile) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        piped = "" if file.is_regular else "give an MP4 or M4A as a file, not a pipe, "
        raise StreambssError(
            f"cannot read {file.name} as sound ({error.strerror}); check that it is whole, {piped}"
            "name a table .csv, and give PCM with no header its --raw form"
        ) from error
