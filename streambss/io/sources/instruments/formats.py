"""From the name that a user gives to the reader of its format."""

import gzip
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from streambss.core.errors import StreambssError
from streambss.io.sources.instruments.edf import EdfFile
from streambss.io.sources.instruments.mne_files import eeglab_file, fif_file
from streambss.io.sources.instruments.recording import WHOLE_RECORDING, InstrumentRecording
from streambss.io.sources.instruments.signal_file import SignalFile, library_errors
from streambss.io.sources.instruments.wfdb_record import WfdbRecord
from streambss.io.sources.source import STANDARD_INPUT, TableOptions, holds_nothing

READERS = {".edf": EdfFile, ".bdf": EdfFile, ".fif": fif_file, ".set": eeglab_file, ".hea": WfdbRecord}
ZIPPED_FIF = ".fif.gz"


def instrument_file(name: str) -> Path | None:
    """The file that describes the recording, if `name` is any part of one or a WFDB record's bare name."""
    path = Path(name)
    suffix = path.suffix.lower()
    if suffix in READERS or name.lower().endswith(ZIPPED_FIF):
        return path
    if suffix == ".fdt":
        return _with_suffix(str(path.with_suffix("")), ".set") or path.with_suffix(".set")
    if suffix in (".dat", ".mat") and (header := _with_suffix(str(path.with_suffix("")), ".hea")):
        return header if path.name.lower() in header.read_text("utf-8", "replace").lower().split() else None
    return None if name == STANDARD_INPUT or path.is_file() else _with_suffix(name, ".hea")


@contextmanager
def open_instrument(path: Path, options: TableOptions) -> Iterator[InstrumentRecording]:
    if options.is_for_a_table or options.channels:
        raise StreambssError(
            f"{path} gives its own rate and channels; drop --rate and the options for tables"
        )
    if not path.is_file():
        problem = "it is not a regular file" if path.exists() else "No such file or directory"
        raise StreambssError(f"cannot read {path}: {problem}; check the path")
    if not path.stat().st_size:
        raise holds_nothing(str(path))
    with ExitStack() as stack:
        with library_errors(f"cannot read {path}", WHOLE_RECORDING):
            readable = _readable(path, stack)
            file: SignalFile = READERS[readable.suffix.lower()](readable)
        yield InstrumentRecording(file, options, str(path))


def _with_suffix(stem: str, suffix: str) -> Path | None:
    """The file that exists, with that suffix in either case."""
    return next(filter(Path.is_file, (Path(stem + suffix), Path(stem + suffix.upper()))), None)


def _readable(path: Path, stack: ExitStack) -> Path:
    """`path`, or a temporary stand-in where its library needs one."""
    lower = path.with_suffix(suffix := path.suffix.lower())
    if suffix in (".edf", ".bdf", ".fif"):
        return path
    if suffix != ".gz" and lower.exists() and lower.samefile(path):
        return lower
    folder = Path(stack.enter_context(TemporaryDirectory()))
    if suffix == ".gz":  # MNE would unzip the file from its beginning for every block
        with gzip.open(path) as source, (folder / path.stem).open("wb") as target:
            shutil.copyfileobj(source, target)
        return folder / path.stem
    # The readers of EEGLAB and WFDB know their files only by lower-case suffixes.
    files = [*path.parent.iterdir(), path]
    links = {name: file for file in files for name in (file.name, file.stem + file.suffix.lower())}
    for name, file in links.items():
        (folder / name).symlink_to(file.absolute())
    return folder / lower.name
