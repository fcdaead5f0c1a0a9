"""Write WAV and FLAC files, by FFmpeg through PyAV."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from streambss.core.errors import StreambssError
from streambss.core.files import output_file, reporting_full_disk

# The codec, its samples, and the muxer's options. WAV holds floats, which do not clip, and becomes RF64 at
# 4 GiB. Until it is closed, its header tells readers to go on to the end of the file.
FORMATS = {"wav": ("pcm_f32le", "flt", {"rf64": "auto"}), "flac": ("flac", "s32", {})}
MOST_FLAC_CHANNELS = 8
SAMPLES_AT_ONCE = 2**16  # which bounds the memory used to fill a gap

log = logging.getLogger("streambss")


class SoundRows:
    """A channel for each column, aligned with the input: missing rows are zero."""

    def __init__(self, container: Any, track: Any, rate_hz: int, path: Path) -> None:
        self._container, self._track, self._rate_hz, self._path = container, track, rate_hz, path
        self._written = self.beyond_full_scale = 0

    def write(self, time_s: np.ndarray, values: np.ndarray) -> None:
        # The sample that holds each instant. Adding a quarter keeps rounding errors off the boundaries.
        positions = np.floor(time_s * self._rate_hz + 0.25).astype(int) - self._written
        self.append(np.broadcast_to(np.float32(0), (max(positions[0], 0), values.shape[1])))
        positions -= max(positions[0], 0)
        aligned = np.zeros((positions[-1] + 1, values.shape[1]), np.float32)
        aligned[positions] = values
        self.append(aligned)

    def append(self, samples: np.ndarray) -> None:
        from av import AudioFrame

        for first in range(0, len(samples), SAMPLES_AT_ONCE):
            part = np.nan_to_num(samples[first : first + SAMPLES_AT_ONCE].astype(np.float32, order="C"))
            self.beyond_full_scale += int(np.count_nonzero(np.abs(part) > 1))
            frame = AudioFrame.from_ndarray(part.reshape(1, -1), "flt", f"{part.shape[1]}C")
            frame.sample_rate = self._rate_hz
            with reporting_full_disk(self._path):
                self._container.mux(self._track.encode(frame))
        self._written += len(samples)


@contextmanager
def open_sound(path: Path, channels: int, rate_hz: float, *, is_atomic: bool = False) -> Iterator[SoundRows]:
    """In the format of its suffix. Unless `is_atomic`, what has been written outlives a kill."""
    import av  # slow to import, and CSV does not need it

    kind = path.suffix.lower().removeprefix(".")
    if kind == "flac" and channels > MOST_FLAC_CHANNELS:
        raise StreambssError(f"FLAC holds {MOST_FLAC_CHANNELS} channels, not {channels}; write a .wav file")
    check_sound_rate(path, rate_hz)
    codec, sample_format, options = FORMATS[kind]
    options = {**options, "flush_packets": "1", "fflags": "+bitexact"}
    with (
        output_file(path, is_atomic) as target,
        av.open(f"file:{target}", "w", kind, container_options=options) as container,
    ):
        track: Any = container.add_stream(codec, int(rate_hz), layout=f"{channels}C", format=sample_format)
        container.start_encoding()
        try:
            yield (rows := SoundRows(container, track, int(rate_hz), path))
        finally:
            container.mux(track.encode(None))
    if kind == "flac" and rows.beyond_full_scale:
        log.warning("%d value(s) were clipped to FLAC's ±1; a .wav file keeps them", rows.beyond_full_scale)


def check_sound_rate(path: Path, rate_hz: float) -> None:
    if rate_hz % 1:
        raise StreambssError(
            f"{path} cannot hold {rate_hz:g} rows a second, for a sound file needs a whole number; "
            "write a .csv file, or give a table a whole --rate"
        )
