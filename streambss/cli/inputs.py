"""From the options to an open source of samples. A loaded model supplies what they leave unsaid."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from streambss.cli.options import InputOptions, MicrophoneOptions
from streambss.core.errors import StreambssError
from streambss.io.sources.microphone import Microphone, find_device
from streambss.io.sources.recordings import open_input
from streambss.io.sources.source import Source, TableOptions

if TYPE_CHECKING:
    from streambss.engine.separator import Separator


def open_file(
    name: str, options: InputOptions, loaded: "Separator | None", *, is_live: bool = False
) -> AbstractContextManager[Source]:
    table = TableOptions(**vars(options), is_live=is_live)
    if loaded:
        table = replace(table, model_rate_hz=loaded.settings.rate_hz, model_columns=loaded.channel_names)
    return open_input(name, table)


def open_microphone(
    options: MicrophoneOptions, table: InputOptions, loaded: "Separator | None"
) -> Microphone:
    if table.columns or table.time_column or table.raw:
        raise StreambssError(
            "--columns, --time-column and --raw are for files; for a microphone, use --channels"
        )
    rate_hz, channels = table.rate_hz, table.channels
    if loaded:
        rate_hz, channels = rate_hz or loaded.settings.rate_hz, channels or loaded.channels
    device = find_device(options.device)
    microphone = Microphone(device, rate_hz=rate_hz, channels=channels, seconds=options.seconds)
    click.echo(f"input: {device.name}, {microphone.channels} channel(s), {microphone.rate_hz:g} Hz", err=True)
    return microphone
