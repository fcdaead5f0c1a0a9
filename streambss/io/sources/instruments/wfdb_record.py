"""PhysioNet's WFDB records, of one segment or several, through wfdb."""

from collections.abc import Sequence
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from streambss.core.extras import optional_module
from streambss.io.sources.instruments.signal_file import VOLTS, Signal, SignalFile, load_mne

if TYPE_CHECKING:
    from mne.io import BaseRaw


class WfdbRecord(SignalFile):
    """A *frame* holds one or more samples of each signal."""

    def __init__(self, path: Path) -> None:
        self._wfdb = optional_module("wfdb", "a WFDB record")
        self._local = path.absolute()  # so that no name is taken for an address on the web
        self._header = header = self._wfdb.read_header(self._local)
        lines = self._wfdb.read_channel_header(self._local).signals
        self._per_frame = [line.samples_per_frame or 1 for line in lines]
        self.signals = [
            Signal(line.name or str(k + 1), line.units or "mV", float(header.fs * self._per_frame[k]))
            for k, line in enumerate(lines)
        ]
        # The header may leave the length out.
        frames = (
            header.n_frames
            or self._wfdb.read_record(self._local, layout="uniform", channels=[0]).metadata.n_frames
        )
        self.stored_s = frames / header.fs

    def read(self, picks: Sequence[int], start: int, stop: int) -> np.ndarray:
        per_frame = self._per_frame[picks[0]]
        record = self._wfdb.read_record(
            self._local,
            layout="expanded",
            channels=list(picks),
            start=start // per_frame,
            stop=-(-stop // per_frame),
        )
        return np.column_stack(record.signals.values)[start % per_frame :][: stop - start]

    def metadata(self) -> "BaseRaw":
        mne = load_mne()
        kinds = ["bio" if signal.unit in VOLTS else "misc" for signal in self.signals]
        info = mne.create_info([signal.name for signal in self.signals], self.signals[0].rate_hz, kinds)
        began = self._header.base_datetime
        info.set_meas_date(began and began.replace(tzinfo=UTC))
        return mne.io.RawArray(np.zeros((len(kinds), 1)), info, verbose="error")
