"""The input of `separate`: one file, or a sound file from each of several recorders."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from streambss.cli.inputs import open_file
from streambss.cli.options import InputOptions
from streambss.core.errors import StreambssError
from streambss.engine.separator import Separator
from streambss.io.sources.chosen_channels import channel_numbers, with_channels
from streambss.io.sources.recordings import SUFFIXES
from streambss.io.sources.source import STANDARD_INPUT, Source


@contextmanager
def open_files(names: Sequence[str], options: InputOptions, loaded: Separator | None) -> Iterator[Source]:
    """`--columns` counts through the channels of all the files."""
    if len(names) == 1:
        with open_file(names[0], options, loaded, is_whole=True) as source:
            yield source
        return
    # SciPy's splines are slow to import.
    from streambss.io.sources.recorders.aligned_files import open_aligned

    _check_sound_files(names)
    numbers = channel_numbers(options.columns, loaded.channel_names if loaded else ())
    whole = replace(options, columns=None)
    with open_aligned(names, lambda name: open_file(name, whole, None, is_whole=True)) as aligned:
        yield with_channels(aligned, numbers)


def _check_sound_files(names: Sequence[str]) -> None:
    for name, path in zip(names, map(Path, names), strict=True):
        if name == STANDARD_INPUT or path.is_fifo() or path.is_char_device():
            raise StreambssError(
                f"{'standard input' if name == STANDARD_INPUT else name} can be read only once, and "
                "several recordings are each read twice; save it to a file first"
            )
        if any(path.suffix.lower() in suffixes for kind, suffixes in SUFFIXES.items() if kind != "raw"):
            raise StreambssError(
                f"{name} is not a sound file, and only sound files can be lined up; give it alone, "
                "or join the tables into one"
            )
    for a, b in combinations(filter(Path.exists, map(Path, names)), 2):
        if a.samefile(b):
            raise StreambssError(f"{a} and {b} are the same file; give each recorder's file once")
