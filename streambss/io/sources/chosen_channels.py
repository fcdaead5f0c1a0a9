"""Some of a sound's or a sender's channels, chosen as a table's columns are."""

from collections.abc import Iterator, Sequence
from itertools import chain

from streambss.core.errors import StreambssError
from streambss.engine.samples import are_distinct_names, require_columns
from streambss.io.sources.source import Block, Source, number_range, numbered_channels
from streambss.io.sources.tables.columns import find_columns


class ChosenChannels:
    def __init__(self, source: Source, numbers: Sequence[int]) -> None:
        """`numbers` count from 1."""
        if max(numbers) > source.channels:
            raise StreambssError(
                f"the input has {source.channels} channel(s), and no channel {max(numbers)}; "
                f"give --columns from 1 to {source.channels}"
            )
        self._source, self._indices = source, [number - 1 for number in numbers]
        self.rate_hz, self.mode, self.length = source.rate_hz, source.mode, source.length
        self.notes = source.notes
        names = source.channel_names or numbered_channels(source.channels)
        self.channels, self.channel_names = len(numbers), tuple(names[k] for k in self._indices)

    def blocks(self, size: int) -> Iterator[Block]:
        for block in self._source.blocks(size):
            yield block._replace(samples=block.samples[:, self._indices])


def channel_numbers(columns: Sequence[str] | None, model_columns: Sequence[str] = ()) -> list[int]:
    """From `--columns`, or else those that a model was learnt with. Empty for all the channels."""
    if columns is None:
        return (
            list(map(int, model_columns))
            if not are_distinct_names(model_columns) and all(map(str.isdecimal, model_columns))
            else []
        )
    ranges = list(map(number_range, columns))
    if not (ranges and all(ranges)):
        raise StreambssError(
            f"a sound's channels have numbers from 1, not {','.join(columns)!r}; give --columns such as 1,3-4"
        )
    return list(dict.fromkeys(chain.from_iterable(ranges)))


def with_channels(source: Source, numbers: Sequence[int]) -> Source:
    return ChosenChannels(source, numbers) if numbers else source


def with_sent_channels(source: Source, columns: Sequence[str] | None, model_columns: Sequence[str]) -> Source:
    """Those of `--columns`, or else a model's in its order. Names count where the sender gives them."""
    if are_distinct_names(names := source.channel_names):
        if columns is None and are_distinct_names(model_columns):
            require_columns(columns := model_columns, names, "the sender", "give --columns")
        if columns:
            return ChosenChannels(source, [k + 1 for k in find_columns(names, columns, "the sender")])
    return with_channels(source, channel_numbers(columns, model_columns))
