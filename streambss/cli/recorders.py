"""The input of `separate`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from streambss.cli.inputs import open_file
from streambss.cli.options import InputOptions
from streambss.core.errors import StreambssError
from streambss.engine.separator import Separator
from streambss.io.sources.source import Source


def open_files(
    names: Sequence[str], options: InputOptions, loaded: Separator | None
) -> AbstractContextManager[Source]:
    if len(names) > 1:
        raise StreambssError("give one file")
    return open_file(names[0], options, loaded, is_whole=True)
