"""`--remove`, for a whole recording and for a stream."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import numpy as np

from streambss.cli.cleaned_files import open_cleaned
from streambss.cli.options import EngineOptions
from streambss.core.disk_buffer import DiskBuffer
from streambss.core.errors import StreambssError
from streambss.core.rows import Rows
from streambss.engine.cleaner import Cleaner
from streambss.engine.modes import mode_for, require_remixing
from streambss.engine.separator import Separator
from streambss.io.sources.source import Source
from streambss.io.sources.tables.table import Table


class WholeRemoval:
    """Keeps the samples on disk while the map is learnt, since a pipe cannot be read again."""

    def __init__(
        self, source: Source, separator: Separator, options: EngineOptions, stack: ExitStack
    ) -> None:
        assert options.out
        self._source, self._cleaner = source, cleaner_for(source, separator, options)
        self._write = stack.enter_context(open_cleaned(options.out, source, self._cleaner, is_whole=True))

    def kept(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        self._samples = DiskBuffer(
            self._source.channels, (Rows(own, np.ones(len(own), bool)) for own in blocks)
        )
        return (rows.values for _, rows in self._samples.in_order())

    def write(self) -> None:
        self._cleaner.require_sources()
        for _, rows in self._samples.in_order():
            self._write(rows.values)
        tell_of_removal(self._cleaner, self._source)


def cleaner_for(source: Source, separator: Separator, options: EngineOptions) -> Cleaner:
    """A frozen map's sources are known, so a wrong name is refused before any work."""
    require_remixing(mode_for(separator.settings, source.channels))
    if isinstance(source, Table) and source.changes_rate and separator.settings.has_filters:
        raise StreambssError(
            "a table is cleaned at its own rate, but the band, notch or history is for another; drop --rate, "
            "or learn a model at the table's rate"
        )
    cleaner = separator.cleaner(options.remove or ())
    if separator.frozen:
        cleaner.require_sources()
    return cleaner


def tell_of_removal(cleaner: Cleaner, source: Source) -> None:
    if cleaner.removes_all:
        source.notes.append("every source was removed; to split them more finely, give a number as --sources")
    if cleaner.absent:
        source.notes.append(f"there is no source {cleaner.absent[0]!r} at the end, so it was not removed")
    elif cleaner.uncleaned_samples:
        waited_s = cleaner.uncleaned_samples / source.rate_hz
        source.notes.append(f"for {waited_s:.1f} s a source to remove had not been found, and stayed in")
