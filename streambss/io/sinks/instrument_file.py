"""Write an instrument's recording again, with new samples in the channels that were used."""

import math
from datetime import timedelta
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from streambss.core.errors import StreambssError
from streambss.core.extras import optional_module
from streambss.core.files import output_file
from streambss.io.sources.instruments.edf import EdfFile
from streambss.io.sources.instruments.recording import InstrumentRecording
from streambss.io.sources.instruments.signal_file import (
    ANNOTATIONS,
    NOT_RECORDED,
    Signal,
    library_errors,
    load_mne,
)
from streambss.io.sources.source import Source

MOST_FIF_BYTES = 2_000_000_000  # MNE splits a larger file into several
# EDF gives a signal's range in eight ASCII characters, so small quantities need a small unit.
EDF_UNITS = {"V": ("uV", 1e6), "T": ("fT", 1e15), "T/m": ("fT/m", 1e15), "mol": ("umol", 1e6)}
EDF_LABEL_LENGTH, EDF_UNIT_LENGTH = 16, 8
LEAST_EDF_RANGE = 1e-4


def check_recording_output(path: Path, source: Source) -> None:
    """Refuse a format that cannot hold the recording. Call it before any work is done."""
    suffix = path.suffix.lower()
    if not isinstance(source, InstrumentRecording):
        raise StreambssError(
            f"{suffix} is written only from EDF, BDF, FIF, EEGLAB or WFDB; write .csv instead"
        )
    signals = [source.file.signals[k] for k in _measured(source)]
    own = source.file.suffix if isinstance(source.file, EdfFile) else None
    if suffix != ".fif":
        _edfio()
    if suffix == own:
        return
    load_mne()
    problem, instead = None, own or (".edf" if suffix == ".fif" else ".fif")
    if source.file.pauses:
        problem = "its pauses"
    elif suffix != ".fif":
        if unfit := [s.name for s in signals if len(s.name) > EDF_LABEL_LENGTH or not s.name.isascii()]:
            problem = f"the name {unfit[0]!r}, as it allows {EDF_LABEL_LENGTH} ASCII characters"
    elif any(signal.rate_hz != source.rate_hz for signal in signals):
        problem = "channels at several rates"
    elif 4 * len(signals) * source.stored_s * source.rate_hz > MOST_FIF_BYTES:
        problem = "over 2 GB"
    if problem:
        raise StreambssError(
            f"{source.name} cannot become {suffix}, which cannot keep {problem}; write {instead}"
        )


def write_recording(path: Path, source: InstrumentRecording, cleaned: np.ndarray) -> None:
    """`cleaned` has a row for each that `source` gives, in its units. A NaN keeps the sample as it was.

    The source must still be open. `path` is untouched unless all goes well.
    """
    check_recording_output(path, source)
    if cleaned.shape != (source.length, source.channels):
        raise ValueError(
            f"expected {source.length} samples of {source.channels} channels, not {cleaned.shape}"
        )
    if source.file.pauses:
        lengths = [
            length for places, paused in source.segments(source.rate_hz) for length in (len(places), paused)
        ]
        cleaned = cleaned[np.repeat(np.resize([True, False], len(lengths)), lengths)]
    suffix = path.suffix.lower()
    with (
        library_errors(f"cannot write {path}", "try another format"),
        output_file(path, is_atomic=True) as target,
    ):
        if isinstance(source.file, EdfFile) and source.file.suffix == suffix:
            _write_changed_edf(target, source.file, source.used, cleaned)
        elif suffix == ".fif":
            _write_fif(target, source, _signals(source, cleaned))
        else:
            _write_new_edf(target, source, _signals(source, cleaned))


def _write_changed_edf(target: Path, file: EdfFile, used: list[int], cleaned: np.ndarray) -> None:
    """Everything else stays exactly as it was, including the header's text and any pauses."""
    edf = getattr(_edfio(), f"read_{file.suffix[1:]}")(file.path, header_encoding="latin1")
    places = [k for k, signal in enumerate(file.signals) if signal.ignored != ANNOTATIONS]
    for k, values in zip(used, cleaned.T, strict=True):
        signal = edf.signals[places.index(k)]
        values = np.where(np.isnan(values), signal.data, values)
        within = values.clip(*signal.physical_range)
        fits = np.allclose(values, within, rtol=1e-9)
        signal.update_data(within if fits else values, keep_physical_range=fits)
    edf.write(target)


def _write_fif(target: Path, source: InstrumentRecording, signals: dict[int, np.ndarray]) -> None:
    mne, metadata = load_mne(), source.file.metadata()
    samples = np.vstack(list(signals.values()))
    samples *= source.file.mne_scales(list(signals))[:, None]
    samples[:, is_unrecorded := np.isnan(samples).all(axis=0)] = 0  # as MNE has them
    raw = mne.io.RawArray(samples, metadata.info, metadata.first_samp, verbose="error")
    raw.set_annotations(_annotations(metadata, is_unrecorded, source.rate_hz), verbose="error")
    raw.save(lower_case := target.with_suffix(".fif"), overwrite=True, verbose="error")
    lower_case.replace(target)


def _write_new_edf(target: Path, source: InstrumentRecording, signals: dict[int, np.ndarray]) -> None:
    """MNE's export would lose every unit but the volt, and all the detail of signals in teslas."""
    edfio, metadata, described = _edfio(), source.file.metadata(), source.file.signals
    # A record lasts about a second, and holds whole samples at every rate. The last is filled up.
    slowest_hz = min(described[k].rate_hz for k in signals)
    exact_s = max(round(slowest_hz), 1) / slowest_hz
    record_s, records = float(f"{exact_s:.6f}"[:8]), math.ceil(round(source.stored_s / exact_s, 9))
    sizes = {k: round(exact_s * described[k].rate_hz) for k in signals}
    for k, values in signals.items():
        signals[k] = np.pad(values, (0, records * sizes[k] - len(values)), constant_values=np.nan)
    is_unrecorded = np.all([np.isnan(signals[k]) for k in source.used], axis=0)
    notes = _annotations(metadata, is_unrecorded, source.rate_hz)
    for k, values in signals.items():
        is_marked = is_unrecorded[np.arange(len(values)) * len(is_unrecorded) // len(values)]
        _mark(notes, np.isnan(values) & ~is_marked, described[k].rate_hz, f"missing {described[k].name}")
    began = metadata.info["meas_date"] and metadata.info["meas_date"] + timedelta(seconds=metadata.first_time)
    is_bdf = target.suffix.lower() == ".bdf"
    (edfio.Bdf if is_bdf else edfio.Edf)(
        [_edf_signal(described[k], values, sizes[k] / record_s, is_bdf) for k, values in signals.items()],
        recording=edfio.Recording(startdate=began and began.date()),
        starttime=began and began.time(),
        data_record_duration=record_s,
        annotations=[edfio.EdfAnnotation(n["onset"], n["duration"], n["description"]) for n in notes],
    ).write(target)


def _edf_signal(signal: Signal, values: np.ndarray, rate_hz: float, is_bdf: bool) -> Any:
    unit, scale = EDF_UNITS.get(signal.unit, (signal.unit.replace("µ", "u"), 1))
    # A gap repeats the sample before it, since a step would make the user's filters ring.
    values = values[np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))]
    values = scale * np.nan_to_num(values, nan=np.nan_to_num(np.nanmin(values)))
    if 0 < np.ptp(values) < LEAST_EDF_RANGE:
        raise StreambssError(f"{signal.name!r} varies too little for EDF or BDF to hold it; write .fif")
    steps = 2 ** (24 if is_bdf else 16) - 1
    are_codes = (values == values.round()).all() and np.ptp(values) <= steps  # which must stay exact
    return (_edfio().BdfSignal if is_bdf else _edfio().EdfSignal)(
        values,
        rate_hz,
        label=signal.name,
        physical_dimension=unit.encode("ascii", "ignore").decode()[:EDF_UNIT_LENGTH],
        physical_range=(values.min(), values.min() + steps) if are_codes else None,
    )


def _signals(source: InstrumentRecording, cleaned: np.ndarray) -> dict[int, np.ndarray]:
    """Every signal's samples, by its place in the file."""
    places, signals = _measured(source), dict[int, np.ndarray]()
    for rate_hz in {source.file.signals[k].rate_hz for k in places}:
        picks = [k for k in places if source.file.signals[k].rate_hz == rate_hz]
        stored = np.vstack(list(source.pieces(picks, range(round(source.stored_s * rate_hz)))))
        signals.update(zip(picks, stored.T, strict=True))
    for k, values in zip(source.used, cleaned.T, strict=True):
        np.copyto(signals[k], values, where=~np.isnan(values))
    return {k: signals[k] for k in places}


def _annotations(metadata: Any, is_unrecorded: np.ndarray, rate_hz: float) -> Any:
    """The recording's own, timed from its first sample, with each unrecorded stretch marked once."""
    own = metadata.annotations[metadata.annotations.description != NOT_RECORDED]
    notes = load_mne().Annotations(
        own.onset - metadata.first_time,
        own.duration,
        own.description,
        ch_names=own.ch_names,
        extras=own.extras,
    )
    _mark(notes, is_unrecorded, rate_hz, NOT_RECORDED)
    return notes


def _mark(notes: Any, flags: np.ndarray, rate_hz: float, text: str) -> None:
    """Add an annotation for each run of true flags."""
    starts, stops = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).T
    notes.append(starts / rate_hz, (stops - starts) / rate_hz, [text] * len(starts))


def _measured(source: InstrumentRecording) -> list[int]:
    return [k for k, signal in enumerate(source.file.signals) if signal.ignored != ANNOTATIONS]


def _edfio() -> ModuleType:
    return optional_module("edfio", "writing EDF or BDF")
