"""The `--out` of the commands that run an engine."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from streambss.cli.files import tell_of_new_file
from streambss.engine.modes import MODES, gives_sound
from streambss.engine.separator import Separator
from streambss.io.sinks.restamped import Restamped
from streambss.io.sinks.row_files import RowWriter, open_rows
from streambss.io.sinks.source_paths import LETTER_NAMES
from streambss.io.sources.source import Source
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
    stamped = isinstance(source, Table) and source.has_stamps and path.suffix.lower() == ".csv"
    with open_rows(
        path,
        rate_hz,
        separator.mode,
        awaited=None if is_whole else separator.profile_layout,
        exact_times=stamped,
        is_atomic=is_whole,
        moved=tell_of_new_file,
        replaceable=LETTER_NAMES,  # `check_outputs` has passed these
    ) as rows:
        if path.suffix.lower() == ".wav" and not gives_sound(separator.mode):
            needs = "--mode room" if MODES[separator.mode].takes_sound else "audio and --mode room"
            click.echo(f"{path} will hold each source's states, not sound; for sound, give {needs}", err=True)
        if stamped and isinstance(source, Table):
            source.stamps = deque()
            yield (restamped := Restamped(rows, rate_hz, source.stamps))
            restamped.finish()
        else:
            yield rows
    if not rows.rows_written:
        source.notes.append(
            f"it gave no rows, so {path} {'stays as it was' if path.exists() else 'was not written'}"
        )
