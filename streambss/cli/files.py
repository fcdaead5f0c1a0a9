"""Check every output path before any work is done, so that nothing is lost later."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from streambss.core.errors import StreambssError
from streambss.io.sinks.source_paths import LETTER_NAMES, is_for_each_source, source_path
from streambss.io.sources.source import STANDARD_INPUT

SOUND_SUFFIXES = (".wav", ".flac")
ROW_SUFFIXES = (".csv", *SOUND_SUFFIXES)
RECORDING_SUFFIXES = (".fif", ".edf", ".bdf")
PAGE_SUFFIXES = (".html", ".htm")
PICTURE_SUFFIXES = (".png", ".pdf", ".svg")


class Output(NamedTuple):
    path: Path | None
    suffixes: tuple[str, ...] = ()  # any, if empty
    updates: Path | None = None  # an input that this output is meant to replace
    names: Sequence[str] = LETTER_NAMES  # of the sources, for rows that have `{name}` in their path


def check_outputs(
    outputs: Sequence[Output], *, inputs: Sequence[Path | str | None] = (), overwrite: bool | None
) -> None:
    """`overwrite` is None for a command that has no such option."""
    taken = [Path(path) for path in inputs if path and path != STANDARD_INPUT]
    for output in outputs:
        paths = _paths_of(output)
        for path in paths:
            _check_place(path, output.suffixes)
            if not (output.updates and _same(path, output.updates)):
                _check_free(path, taken, STANDARD_INPUT in inputs, overwrite)
        taken += paths


def tell_of_new_file(path: Path) -> None:
    click.echo(f"there is a new source, so the rows go on in {path}", err=True)


def _paths_of(output: Output) -> list[Path]:
    if output.path and output.suffixes == ROW_SUFFIXES and is_for_each_source(output.path):
        return [source_path(output.path, name) for name in dict.fromkeys(output.names)]
    return [output.path] if output.path else []


def _check_place(path: Path, suffixes: tuple[str, ...]) -> None:
    if suffixes and path.suffix.lower() not in suffixes:
        raise StreambssError(f"cannot tell what to write to {path}; end its name in {' or '.join(suffixes)}")
    if not path.parent.is_dir():
        raise StreambssError(f"there is no folder {path.parent} for {path.name}; create it first")
    if not os.access(path.parent, os.W_OK):
        raise StreambssError(f"cannot write in {path.parent}; choose another place")


def _check_free(path: Path, taken: list[Path], reads_standard_input: bool, overwrite: bool | None) -> None:
    if any(_same(path, other) for other in taken):
        raise StreambssError(f"{path} is named twice in this command; choose another name")
    if reads_standard_input and _is_standard_input(path):
        raise StreambssError(f"{path} is this command's standard input; choose another name")
    if path.exists() and not overwrite:
        advice = "" if overwrite is None else ", or add --overwrite"
        raise StreambssError(f"{path} exists; choose another name{advice}")


def _same(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def _is_standard_input(path: Path) -> bool:
    return path.exists() and os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
