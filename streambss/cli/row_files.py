"""The `--out` of the commands that run an engine."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from streambss.cli.files import tell_of_new_file
from streambss.engine.modes import MODES, gives_sound
from streambss.engine.separator import Separator
from streambss.io.sinks.outputs import RowWriter, fits_in_wav, open_rows
from streambss.io.sources.source import Source
from streambss.io.sources.tables.resampling import Restamped
from streambss.io.sources.tables.table import Table


@contextmanager
def rows_for(
    path: Path | None, source: Source, separator: Separator, rate_hz: float, is_whole: bool = False
) -> Iterator[RowWriter | None]:
    """Enter it before the source is read: a table's CSV output keeps its time stamps.

    A stream's file has columns for each profile from the start, so that a match does not begin another.
    """
    if path is None:
        yield None
        return
    is_long = gives_sound(separator.mode) and not fits_in_wav(source)
    stamped = isinstance(source, Table) and source.has_stamps and path.suffix.lower() == ".csv"
    with open_rows(
        path,
        rate_hz,
        separator.layout,
        awaited=None if is_whole else separator.profile_layout,
        exact_times=stamped,
        is_long=is_long,
        moved=tell_of_new_file,
    ) as rows:
        if path.suffix.lower() == ".wav" and not gives_sound(separator.mode):
            needs = "--mode room" if MODES[separator.mode].takes_sound else "audio and --mode room"
            click.echo(f"{path} will hold each source's states, not sound; for sound, give {needs}", err=True)
        if not (stamped and isinstance(source, Table)):
            yield rows
            return
        source.stamps = deque()
        restamped = Restamped(rows, rate_hz, source.stamps)
        yield restamped
        restamped.finish()
