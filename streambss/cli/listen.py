from contextlib import closing
from pathlib import Path

import click

from streambss.cli.files import Output
from streambss.cli.options import (
    FILE,
    EngineOptions,
    PublishOptions,
    engine_options,
    positive,
    publish_options,
)


@click.command()
@click.option("--device", metavar="NAME", help="A number or name from `streambss devices`.")
@click.option("--channels", type=click.IntRange(1), metavar="N", help="[default: the device's, up to 8]")
@click.option("--rate", type=click.IntRange(1), metavar="HZ", help="[default: the device's]")
@click.option(
    "--seconds", type=positive, metavar="SECONDS", help="Stop after this long.  [default: at Ctrl-C]"
)
@click.option("--record", type=FILE, help="Also save the sound, to a .wav file.")
@publish_options
@engine_options
def listen(
    device: str | None,
    channels: int | None,
    rate: float | None,
    seconds: float | None,
    record: Path | None,
    publish: PublishOptions,
    engine: EngineOptions,
) -> None:
    """Separate a microphone, live, to ZeroMQ."""
    from streambss.cli.engine import check_files, load_model, separator_for
    from streambss.cli.streaming import stream
    from streambss.io.microphone import Microphone, find_device
    from streambss.io.source import LIVE_BLOCK_S

    check_files(engine, more=[Output(record, (".wav",))])
    if loaded := load_model(engine):
        rate, channels = rate or loaded.settings.rate_hz, channels or loaded.channels
    microphone = Microphone(find_device(device), rate_hz=rate, channels=channels, seconds=seconds)
    separator = separator_for(microphone, engine, loaded)
    click.echo(
        f"input: {microphone.device.name}, {microphone.channels} channel(s), {microphone.rate_hz:g} Hz",
        err=True,
    )
    with closing(microphone.blocks(max(1, round(LIVE_BLOCK_S * microphone.rate_hz)))) as blocks:
        stream(microphone, blocks, separator, engine, publish, live=True, record=record)
