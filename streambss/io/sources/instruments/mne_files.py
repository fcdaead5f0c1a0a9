"""FIF and EEGLAB, through MNE."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from streambss.core.extras import optional_module
from streambss.io.sources.instruments.signal_file import (
    MARKED_BAD,
    Signal,
    SignalFile,
    load_mne,
    unrecorded_s,
)

if TYPE_CHECKING:
    from mne.io import BaseRaw

IGNORED_TYPES = {"stim": "stimulus", **dict.fromkeys(("chpi", "exci", "ias", "syst"), "status")}
FIF_UNITS = {1: "m", 6: "mol", 107: "V", 110: "S", 112: "T", 114: "degC", 201: "T/m"}  # by FIFF's codes


class MneFile(SignalFile):
    def __init__(self, raw: "BaseRaw", units: Sequence[str]) -> None:
        self._raw, rate_hz = raw, raw.info["sfreq"]
        self.signals = [
            Signal(name, unit, rate_hz, MARKED_BAD if name in raw.info["bads"] else IGNORED_TYPES.get(kind))
            for name, unit, kind in zip(raw.ch_names, units, raw.get_channel_types(), strict=True)
        ]
        self.stored_s = raw.n_times / rate_hz
        self.filler_s = unrecorded_s(raw)

    def read(self, picks: Sequence[int], start: int, stop: int) -> np.ndarray:
        return self._raw.get_data(list(picks), start, stop, verbose="error").T / self.mne_scales(picks)

    def metadata(self) -> "BaseRaw":
        return self._raw


def fif_file(path: Path) -> MneFile:
    raw = load_mne().io.read_raw_fif(path, allow_maxshield="yes", verbose="error")
    channels = zip(raw.info["chs"], raw.get_channel_types(), strict=True)
    # A stimulus channel holds codes, although its unit is often the volt.
    return MneFile(raw, ["" if kind == "stim" else FIF_UNITS.get(own["unit"], "") for own, kind in channels])


def eeglab_file(path: Path) -> MneFile:
    optional_module("pymatreader", "an EEGLAB file")  # MNE needs it for MATLAB's format 7.3
    raw = load_mne().io.read_raw_eeglab(path, verbose="error")
    return MneFile(raw, ["µV"] * len(raw.ch_names))
