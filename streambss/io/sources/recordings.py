"""Open a file, or standard input, as sound, as a table or as an instrument's recording."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from streambss.core.errors import StreambssError
from streambss.io.sources.chosen_channels import channel_numbers, with_channels
from streambss.io.sources.input_file import InputFile
from streambss.io.sources.instruments.formats import instrument_file, open_instrument
from streambss.io.sources.source import Source, TableOptions
from streambss.io.sources.tables.table import Table

SUFFIXES = {
    "text": (".csv", ".tsv", ".tab", ".txt", ".dat", ".log"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "array": (".npy",),
    "raw": (".pcm", ".raw"),
    "other": (".npz", ".mat", ".json", ".parquet"),
}


@contextmanager
def open_input(name: str, options: TableOptions) -> Iterator[Source]:
    if not options.raw and (path := instrument_file(name)):
        with open_instrument(path, options) as recording:
            yield recording
        return
    with closing(InputFile(name)) as file:
        kind = _kind(Path(name).suffix.lower(), file)
        if kind == "other":
            raise StreambssError(f"cannot read {Path(name).suffix} files; save {name} as .csv, .xlsx or .npy")
        if (kind == "raw" or options.channels) and not options.raw:
            raise StreambssError(
                f"if {file.name} is raw PCM, give its form, such as --raw s16le --rate 16000 --channels 2; "
                "any other file has its own channels"
            )
        if Path(name).suffix.lower() == ".dat" and _is_binary(file) and not options.raw:
            raise StreambssError(
                f"{name} is not UTF-8 text; save it as CSV UTF-8 or, if it holds WFDB signals, "
                "give the .hea file that names it"
            )
        # Each reader is imported only when it is needed, as PyAV and pandas take half a second.
        if kind == "sound" or options.raw:
            from streambss.io.sources.audio_file import open_audio

            if options.is_for_a_table:
                raise StreambssError(f"{file.name} is sound; drop --rate and the other options for tables")
            with open_audio(file, options) as sound:
                yield with_channels(sound, channel_numbers(options.columns, options.model_columns))
        else:
            from streambss.io.sources.tables.formats import READERS

            yield Table(READERS[kind](file, options), options, file.name)


def _kind(suffix: str, file: InputFile) -> str:
    """By the suffix. A pipe has none, and holds text unless it has control characters."""
    if suffix or file.path:
        return next((kind for kind, suffixes in SUFFIXES.items() if suffix in suffixes), "sound")
    if file.head.startswith(b"\x93NUMPY"):
        return "array"
    return "sound" if _is_binary(file) else "text"


def _is_binary(file: InputFile) -> bool:
    return min(file.head) < ord("\t")
