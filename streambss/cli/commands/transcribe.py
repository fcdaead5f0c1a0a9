import click

from streambss.cli.files import check_outputs
from streambss.cli.options import SubscriberOptions, overwrite_option, subscriber_options
from streambss.cli.word_options import WordOptions, word_options


@click.command()
@subscriber_options
@word_options
@overwrite_option
def transcribe(subscriber: SubscriberOptions, words: WordOptions, overwrite: bool) -> None:
    """Print each source's words as they come, until the stream ends. Needs PocketSphinx or Whisper.

    ENDPOINT is by default that of `listen` and `replay`, whose --transcribe starts this for you.
    """
    from streambss.cli.subscribing import reported_stream
    from streambss.cli.transcribing import load_recogniser, transcribe_stream

    check_outputs([words.output], overwrite=overwrite)
    recogniser = load_recogniser(words)
    transcribe_stream(reported_stream(subscriber), recogniser, words.transcript)
