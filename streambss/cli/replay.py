import math

import click

from streambss.cli.options import (
    INTERRUPTED,
    EngineOptions,
    PublishOptions,
    engine_options,
    positive,
    publish_options,
)

FASTEST_LIVE = 20  # a quicker stream would run far ahead of background rebuilds, so it waits for them


def _speed(text: str) -> float:
    return math.inf if text == "max" else positive(text)


@click.command()
@click.argument("file")
@click.option(
    "--speed", type=_speed, default="1", metavar="N|max", show_default=True, help="Times real time."
)
@publish_options
@engine_options
def replay(file: str, speed: float, publish: PublishOptions, engine: EngineOptions) -> None:
    """Stream a recording to ZeroMQ, as if it were live.

    FILE is an audio file, or - for standard input. With --wait-for, the replay slows to its
    subscribers and they lose nothing.
    """
    from streambss.cli.engine import check_files, load_model, separator_for
    from streambss.cli.streaming import stream
    from streambss.io.audio_file import open_audio
    from streambss.runtime.pacing import paced

    check_files(engine, file)
    with open_audio(file) as audio:
        separator = separator_for(audio, engine, load_model(engine))
        blocks, lossless = paced(audio, speed), publish.wait_for > 0
        if stream(audio, blocks, separator, engine, publish, live=speed <= FASTEST_LIVE, lossless=lossless):
            raise click.exceptions.Exit(INTERRUPTED)
