"""EDF and BDF, with their `+` forms, through MNE.

MNE does not tell each signal's rate and unit, and it joins the records of a discontinuous file. Those facts
are read here from the header and the records' time stamps (https://www.edfplus.info/specs).
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from streambss.core.errors import StreambssError
from streambss.io.sources.instruments.signal_file import (
    ANNOTATIONS,
    Signal,
    SignalFile,
    load_mne,
    unrecorded_s,
)

if TYPE_CHECKING:
    from mne.io import BaseRaw

ANNOTATION_LABELS = ("EDF Annotations", "BDF Annotations")
MOST_PAUSED = 100  # times the stored length; longer pauses would take nearly all of the work


class EdfFile(SignalFile):
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            head = file.read(256)
            count, record_s = int(_text(head[252:])), float(_text(head[244:252]))
            fields = file.read(256 * count)
        self.suffix = ".bdf" if head.startswith(b"\xff") else ".edf"
        if self.suffix != path.suffix.lower():
            raise StreambssError(f"{path} holds {self.suffix[1:].upper()}; end its name in {self.suffix}")

        def field(offset: int, width: int) -> list[str]:
            return [_text(fields[offset * count + k * width :][:width]) for k in range(count)]

        are_notes = [label in ANNOTATION_LABELS for label in field(0, 16)]
        if all(are_notes):
            raise StreambssError(f"{path} holds only annotations; give the file with the signals")
        sizes, raw = np.array(field(216, 8), int), self._open()
        # MNE numbers the labels that are repeated, and reads a stimulus channel as plain codes.
        channels = zip(raw.ch_names, raw.get_channel_types(), strict=True)
        self.signals = []
        for label, unit, size in zip(field(0, 16), field(96, 8), sizes.tolist(), strict=True):
            if label in ANNOTATION_LABELS:
                self.signals.append(Signal(label, "", 0, ANNOTATIONS))
            else:
                name, kind = next(channels)
                rate_hz = round(size / record_s, 9)  # so that 35 samples in 0.07 s are exactly 500 Hz
                self.signals.append(Signal(name, "" if kind == "stim" else unit, rate_hz))
        self._raws = {max(signal.rate_hz for signal in self.signals): raw}
        records = raw.n_times // sizes[np.logical_not(are_notes)].max()
        self.stored_s = records * record_s
        self.is_cut_short = records < int(_text(head[236:244]))
        if head[195:197] == b"+D" and any(are_notes):
            offsets = np.r_[0, sizes.cumsum()] * (3 if self.suffix == ".bdf" else 2)
            first = 256 * (count + 1) + offsets[are_notes.index(True)]
            self.pauses = self._find_pauses(first + offsets[-1] * np.arange(records), record_s)
        else:
            self.filler_s = unrecorded_s(raw)

    def read(self, picks: Sequence[int], start: int, stop: int) -> np.ndarray:
        rate_hz = self.signals[picks[0]].rate_hz
        if rate_hz not in self._raws:  # MNE would resample them to the rate of the fastest signal
            self._raws[rate_hz] = self._open([s.name for s in self.signals if s.rate_hz == rate_hz])
        raw = self._raws[rate_hz]
        places = [raw.ch_names.index(self.signals[k].name) for k in picks]
        return raw.get_data(places, start, stop, verbose="error").T / self.mne_scales(picks)

    def metadata(self) -> "BaseRaw":
        raw = self._open()
        texts = {text: text.encode("latin1").decode(errors="replace") for text in raw.annotations.description}
        raw.annotations.rename(texts)
        return raw

    def _open(self, include: list[str] | None = None) -> "BaseRaw":
        # Annotations should be UTF-8 and often are not. Latin-1 accepts any bytes.
        return getattr(load_mne().io, f"read_raw_{self.suffix[1:]}")(
            self.path,
            include=include,
            exclude_after_unique=True,
            encoding="latin1",
            verbose="error",
        )

    def _find_pauses(self, positions: np.ndarray, record_s: float) -> list[tuple[float, float]]:
        """Each record's annotations, at `positions` in the file, begin with its onset and the byte 20."""
        onsets_s = np.empty(len(positions))
        with self.path.open("rb") as file:
            for k, position in enumerate(positions):
                file.seek(position)
                onsets_s[k] = float(file.read(64).partition(b"\x14")[0])
        pauses_s, half_sample_s = np.diff(onsets_s) - record_s, 0.5 / max(self._raws)
        if not pauses_s.sum() < MOST_PAUSED * self.stored_s or (pauses_s < -record_s / 2).any():
            raise StreambssError(
                f"the records of {self.path} are out of order, or their pauses last over {MOST_PAUSED} times "
                "as long as they do; save each continuous part as a file of its own"
            )
        # Stamps that only jitter are as often early as late.
        least_s = half_sample_s - pauses_s.min(initial=0)
        return [((k + 1) * record_s, pauses_s[k]) for k in np.flatnonzero(pauses_s > least_s)]


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].strip().decode("latin1")
