"""Check every output path before any work is done, so that nothing is lost later."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from streambss.core.errors import StreambssError
from streambss.io.sources.source import STANDARD_INPUT

SOUND_SUFFIXES = (".wav", ".flac")
ROW_SUFFIXES = (".csv", *SOUND_SUFFIXES)
PICTURE_SUFFIXES = (".png", ".pdf", ".svg")


class Output(NamedTuple):
    path: Path | None
    suffixes: tuple[str, ...] = ()  # any, if empty
    updates: Path | None = None  # an input that this output is meant to replace


def check_outputs(
    outputs: Sequence[Output], *, inputs: Sequence[Path | str | None] = (), overwrite: bool | None
) -> None:
    """`overwrite` is None for a command that has no such option."""
    taken = [Path(path) for path in inputs if path and path != STANDARD_INPUT]
    for path, suffixes, updates in outputs:
        if path is None:
            continue
        if suffixes and path.suffix.lower() not in suffixes:
            raise StreambssError(
                f"cannot tell what to write to {path}; end its name in {' or '.join(suffixes)}"
            )
        if not path.parent.is_dir():
            raise StreambssError(f"there is no folder {path.parent} for {path.name}; create it first")
        if not os.access(path.parent, os.W_OK):
            raise StreambssError(f"cannot write in {path.parent}; choose another place")
        if not (updates and _same(path, updates)):
            if any(_same(path, other) for other in taken):
                raise StreambssError(f"{path} is named twice in this command; choose another name")
            if STANDARD_INPUT in inputs and _is_standard_input(path):
                raise StreambssError(f"{path} is this command's standard input; choose another name")
            if path.exists() and not overwrite:
                advice = "" if overwrite is None else ", or add --overwrite"
                raise StreambssError(f"{path} exists; choose another name{advice}")
        taken.append(path)


def tell_of_new_file(path: Path) -> None:
    click.echo(f"there is a new source, so the rows go on in {path}", err=True)


def _same(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def _is_standard_input(path: Path) -> bool:
    return path.exists() and os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
