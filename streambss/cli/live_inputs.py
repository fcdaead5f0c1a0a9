"""The input of `listen`: a microphone, standard input, or another program."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click

from streambss.cli.inputs import open_file, open_microphone
from streambss.cli.options import InputOptions, MicrophoneOptions
from streambss.core.errors import StreambssError
from streambss.core.settings import MOST_CHANNELS
from streambss.engine.separator import Separator
from streambss.io.network.lsl import LSL_PREFIX, lsl_stream
from streambss.io.network.receiver import receiving
from streambss.io.sources.chosen_channels import with_sent_channels
from streambss.io.sources.source import STANDARD_INPUT, Source


@contextmanager
def open_live_input(
    origin: str | None,
    microphone: MicrophoneOptions,
    table: InputOptions,
    loaded: Separator | None,
    key: Path | None,
    server_key: Path | None,
) -> Iterator[Source]:
    if origin is None:
        yield open_microphone(microphone, table, loaded)
    elif microphone.device:
        raise StreambssError("--device is for a microphone; drop it, or --from")
    elif origin == STANDARD_INPUT:
        click.echo("waiting for the first samples on standard input", err=True)
        with open_file(origin, table, loaded, is_whole=False, is_live=True) as source:
            yield source
    elif replace(table, columns=None) != InputOptions():
        raise StreambssError("the sender sets the rate and the channels; give those options to it")
    else:
        if (name := origin.removeprefix(LSL_PREFIX)) != origin and server_key:
            raise StreambssError("Lab Streaming Layer has no encryption; drop --server-key")
        click.echo(f"waiting for samples from {origin}", err=True)
        with receiving(origin, key, server_key) if name == origin else lsl_stream(name) as received:
            source = with_sent_channels(received, table.columns, loaded.channel_names if loaded else ())
            if source.channels > MOST_CHANNELS:
                raise StreambssError(
                    f"{origin} has {source.channels} channels, and at most {MOST_CHANNELS} are supported; "
                    "choose some with --columns"
                )
            yield source
