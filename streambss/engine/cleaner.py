"""Measurements in, and the same measurements out without some sources."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from streambss.core.contract import Removal
from streambss.core.errors import StreambssError
from streambss.engine.samples import check_width
from streambss.engine.stream import Stream

if TYPE_CHECKING:
    from streambss.engine.separator import Separator

Edit = Callable[[np.ndarray], np.ndarray]


class Cleaner:
    """Cleans the consecutive blocks of one stream, each with the separator's map of that moment.

    A source that has not been found yet cannot be removed, so until then the samples pass unchanged.
    """

    def __init__(
        self,
        separator: "Separator",
        stream: Callable[[], Stream | None],
        edited: Callable[[Any, Edit], Any],
        remove: Iterable[str] | str,
    ) -> None:
        """`edited` applies a function of samples to any kind of block, and returns the same kind."""
        if not isinstance(remove, Iterable):
            raise StreambssError(f"remove takes the sources' names, such as ('A',), not {remove!r}")
        self.remove = (remove,) if isinstance(remove, str) else tuple(remove)
        self._separator, self._stream, self._edited = separator, stream, edited
        self._removal: tuple[object, Removal] | None = None  # and the method that it belongs to
        self.uncleaned_samples = 0  # those that came while a source was absent

    @property
    def absent(self) -> list[str]:
        """The names to remove that no present source has."""
        present = self._separator.names if self._separator.models_adopted else ()
        return [name for name in self.remove if name not in present]

    @property
    def removes_all(self) -> bool:
        return bool(self.remove) and not self.absent and set(self.remove) >= set(self._separator.names)

    def require_sources(self) -> None:
        separator = self._separator
        if self.absent and not separator.models_adopted:
            raise StreambssError(
                f"no source can be removed, because no map has been learnt: {separator.reason}"
            )
        if self.absent:
            raise StreambssError(
                f"there is no source {self.absent[0]!r} to remove; "
                f"the sources are {', '.join(separator.names)}"
            )

    def __call__(self, block: Any) -> Any:
        return self._edited(block, self._cleaned)

    def _cleaned(self, samples: np.ndarray) -> np.ndarray:
        separator, stream = self._separator, self._stream()
        self.uncleaned_samples += len(samples) * bool(self.absent)
        if not stream:
            return samples
        check_width(samples.shape[1], separator.channels)
        if not self._removal or self._removal[0] is not stream.method:
            self._removal = stream.method, stream.remixing.removal()
        found = set(self.remove).difference(self.absent)
        removed = np.repeat([name in found for name in separator.names], separator.sources)
        changes = self._removal[1](stream.selector.select(samples), removed)
        return samples + stream.selector.to_all_channels(changes)
