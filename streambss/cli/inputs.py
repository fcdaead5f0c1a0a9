"""From the options to an open source of samples. A loaded model supplies what they leave unsaid."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from streambss.cli.options import InputOptions, MicrophoneOptions
from streambss.core.errors import StreambssError
from streambss.io.sources.chosen_channels import channel_numbers, with_channels
from streambss.io.sources.microphone import portaudio
from streambss.io.sources.microphone.devices import find_device
from streambss.io.sources.microphone.source import Microphone
from streambss.io.sources.recordings import open_input
from streambss.io.sources.source import Source, TableOptions, numbered_channels
from streambss.io.sources.tables.chosen_columns import ChosenColumns

if TYPE_CHECKING:
    from streambss.engine.separator import Separator


def open_file(
    name: str, options: InputOptions, loaded: "Separator | None", *, is_whole: bool, is_live: bool = False
) -> AbstractContextManager[Source]:
    table = TableOptions(**vars(options), is_whole=is_whole, is_live=is_live)
    if loaded:
        table = replace(table, model_rate_hz=loaded.settings.rate_hz, model_columns=loaded.channel_names)
    return open_input(name, table)


def open_microphone(options: MicrophoneOptions, table: InputOptions, loaded: "Separator | None") -> Source:
    if replace(table, columns=None, rate_hz=None, channels=None) != InputOptions():
        raise StreambssError("--raw and the options for tables are for files; drop them")
    rate_hz, channels = table.rate_hz, table.channels
    numbers = channel_numbers(table.columns, loaded.channel_names if loaded else ())
    if loaded:
        rate_hz = rate_hz or loaded.settings.rate_hz
        channels = channels or (None if numbers else loaded.channels)
    device = portaudio.call(find_device, options.device)
    microphone = Microphone(device, rate_hz=rate_hz, channels=channels, seconds=options.seconds)
    click.echo(
        f"input: {device.label}, {microphone.channels} channel(s), {microphone.rate_hz:g} Hz", err=True
    )
    return with_channels(microphone, numbers)


def labels_of(source: Source) -> Sequence[str]:
    """What the user calls each of its channels."""
    if isinstance(source, ChosenColumns):
        return source.labels
    return source.channel_names or numbered_channels(source.channels)
