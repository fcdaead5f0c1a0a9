"""Save the model now and then, off the stream's thread, so that a crash loses little."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from streambss.engine.separator import Separator

EVERY_S = 30.0


class Checkpoints:
    """The first checkpoint is written as soon as there is a map."""

    def __init__(self, separator: Separator, path: Path) -> None:
        self._separator, self._path = separator, path
        self._writer, self._due = ThreadPoolExecutor(1), 0.0
        self._writing: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.shutdown()

    def tend(self) -> None:
        """Start a checkpoint if one is due. Raises the error that stopped the last one, if any did."""
        if self._writing and self._writing.done():
            finished, self._writing = self._writing, None
            finished.result()
        if not self._writing and self._separator.models_adopted and time.monotonic() >= self._due:
            self._due = time.monotonic() + EVERY_S
            self._writing = self._writer.submit(self._separator.saver(), self._path)
