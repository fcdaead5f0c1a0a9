"""Sound files, decoded by FFmpeg through PyAV."""

import io
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import cast

import av
import numpy as np

from streambss.core.errors import StreambssError
from streambss.core.settings import MOST_CHANNELS
from streambss.io.sources.input_file import InputFile
from streambss.io.sources.source import RAW_FORMATS, Block, TableOptions, holds_nothing
from streambss.io.sources.wav_length import length_note, reads_past_length

# A lossy file may fall this far short of its stated length, by the encoder's padding.
PADDING_S = 0.1
LIVE_PACKET_BYTES = 1024  # the least that FFmpeg allows
LIVE_PACKET_S = 0.01  # of raw PCM

Frames = Iterator[av.AudioFrame | float]  # a number stands for the seconds of a damaged packet


class AudioFile:
    mode: str | None = None

    def __init__(self, file: InputFile, frames: Frames, stated_s: float | None) -> None:
        self._file, self._stated_s = file, stated_s
        self.notes: list[str] = []
        if (first := next((frame for frame in frames if isinstance(frame, av.AudioFrame)), None)) is None:
            raise holds_nothing(file.name)
        self._frames = chain([first], frames)
        self.rate_hz: float = first.sample_rate
        self.channels: int = first.layout.nb_channels
        self.length = round(stated_s * self.rate_hz) if stated_s else None

    def blocks(self, size: int) -> Iterator[Block]:
        held, count = [], 0
        for samples in self._samples():
            held.append(samples)
            if (count := count + len(samples)) >= size:
                *whole, rest = np.split(np.concatenate(held), range(size, count + 1, size))
                yield from (Block(block, time.perf_counter()) for block in whole)
                held, count = [rest], len(rest)
        if count:
            yield Block(np.concatenate(held), time.perf_counter())

    def _samples(self) -> Iterator[np.ndarray]:
        """A packet that cannot be decoded leaves a gap, so that what follows keeps its place in time."""
        to_float, read_s, damaged_at_s = av.AudioResampler("dbl"), 0.0, []
        for frame in self._frames:
            if isinstance(frame, float):
                damaged_at_s.append(read_s)
                samples = np.full((round(min(frame, 1) * self.rate_hz), self.channels), np.nan)
            elif (frame.sample_rate, frame.layout.nb_channels) == (self.rate_hz, self.channels):
                samples = to_float.resample(frame)[0].to_ndarray().reshape(-1, self.channels)
            else:
                raise StreambssError(
                    f"{self._file.name} changes its rate or channels at {read_s:.1f} s; "
                    "give each of the recordings that were joined by itself"
                )
            read_s += len(samples) / self.rate_hz
            yield samples
        if damaged_at_s:
            self.notes.append(
                f"{len(damaged_at_s)} packet(s) could not be decoded, the first at {damaged_at_s[0]:.1f} s"
            )
        if self._stated_s and read_s < self._stated_s - PADDING_S:
            self.notes.append(f"it holds {read_s:.1f} s of the {self._stated_s:.1f} s that its header gives")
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
    settings |= {"max_size": str(LIVE_PACKET_BYTES), "analyzeduration": "1"} if options.is_live else {}
    container, has_length = _opened(file, settings)
    with container:
        if not container.streams.audio:
            raise StreambssError(f"{file.name} has no sound track; choose another file")
        track = container.streams.audio[0]
        has_length &= "ignore_length" not in settings
        stated_s = float(track.duration * (track.time_base or 0)) if has_length and track.duration else None
        yield AudioFile(file, _decoded(container.demux(track), file), stated_s)


def _opened(file: InputFile, settings: dict[str, str]) -> tuple["av.container.InputContainer", bool]:
    """And whether its length comes from a header. Only FFmpeg's log tells when it is a guess."""
    av.logging.set_level(av.logging.WARNING)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as log, _reporting_errors(file):
            # FFmpeg reads by itself: PyAV would swallow a Ctrl-C that came while it read a Python file.
            url = f"file:{file.path}" if file.path else "fd:"
            container = av.open(url, container_options=settings, metadata_errors="ignore")
    finally:
        av.logging.set_level(None)
    return container, not any("Estimating duration" in message for *_, message in log)


def _decoded(packets: Iterator[av.Packet], file: InputFile) -> Frames:
    with _reporting_errors(file):
        for packet in packets:
            try:
                yield from packet.decode()
            except av.FFmpegError:
                yield float((packet.duration or 0) * packet.time_base)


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
    packet_bytes = width * (math.ceil(LIVE_PACKET_S * rate_hz) if options.is_live else 1024)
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
