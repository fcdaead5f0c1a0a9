from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from streambss.cli.options import SubscriberOptions, subscriber_options

if TYPE_CHECKING:
    from streambss.io.network.messages import Status, Trajectory


@click.command()
@subscriber_options
def transcribe(subscriber: SubscriberOptions) -> None:
    """Print each source's words as they come, until the stream ends. Needs PocketSphinx.

    ENDPOINT is by default that of `listen` and `replay`, whose --transcribe starts this for you.
    """
    from streambss.cli.subscribing import reported_stream
    from streambss.io.sinks.recogniser import pocketsphinx

    pocketsphinx()
    _print_phrases(reported_stream(subscriber))


def transcribe_quietly(endpoint: str) -> None:
    """Beside an engine, which reports on the stream itself."""
    from streambss.core.children import lower_priority
    from streambss.io.network.subscriber import subscribe

    lower_priority()
    _print_phrases(subscribe(endpoint))


def _print_phrases(messages: "Iterable[Trajectory | Status]") -> None:
    from streambss.cli.subscribing import until_the_reader_leaves
    from streambss.io.sinks.recogniser import phrases

    with until_the_reader_leaves():
        for phrase in phrases(messages):
            click.echo(f"{phrase.time_s:.1f}\t{phrase.source}\t{phrase.words}")
