"""A file or a pipe, opened so that its first bytes can be seen before it is read."""

import io
import os
import stat
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from streambss.core.errors import StreambssError
from streambss.core.stopping import on_stop_signal
from streambss.io.sources.source import STANDARD_INPUT, holds_nothing

HEAD_BYTES = 128


class InputFile:
    def __init__(self, name: str) -> None:
        is_named = name != STANDARD_INPUT
        self.name = name if is_named else "standard input"
        try:
            self.stream = io.FileIO(name if is_named else os.dup(sys.stdin.fileno()))
        except OSError as error:
            raise StreambssError(f"cannot read {self.name}: {error.strerror}; check the path") from error
        status, self.head, self._closing = os.fstat(self.stream.fileno()), b"", ExitStack()
        self.is_regular = stat.S_ISREG(status.st_mode)
        self.path = Path(name) if is_named and self.is_regular else None
        self.size = status.st_size if self.is_regular else 0  # of a pipe, the bytes that have come so far
        while more := self.stream.read(HEAD_BYTES - len(self.head)):
            self.head += more
        if not self.head:
            self.stream.close()
            raise holds_nothing(self.name)
        if self.is_regular:
            self.stream.seek(-len(self.head), os.SEEK_CUR)
        else:  # it cannot be rewound, so it goes through a second pipe
            source, (outlet, inlet) = self.stream, os.pipe()
            self.stream, self._inlet = io.FileIO(outlet), io.FileIO(inlet, "w")
            threading.Thread(target=self._relay, args=(source,), daemon=True).start()
            self._closing.enter_context(on_stop_signal(self._inlet.close))  # so a silent pipe can be left

    def close(self) -> None:
        self._closing.close()
        self.stream.close()

    def bytes_at(self, position: int, count: int) -> bytes:
        """Of a regular file."""
        before = self.stream.tell()
        self.stream.seek(position)
        data = self.stream.read(count)
        self.stream.seek(before)
        return data

    def _relay(self, source: io.FileIO) -> None:
        data = self.head
        with source, self._inlet, suppress(OSError, ValueError):
            while data:
                self.size += (written := self._inlet.write(data))
                data = data[written:] or source.read(2**16)
