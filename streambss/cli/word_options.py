"""The options for transcription."""

from dataclasses import astuple, dataclass
from pathlib import Path

import click

from streambss.cli.files import Output
from streambss.cli.options import FILE, bundled

DEFAULT_WHISPER = "openai/whisper-base"
TRANSCRIPT_SUFFIXES = (".txt", ".jsonl", ".vtt")


@dataclass(frozen=True)
class WordOptions:
    recogniser: str | None
    whisper_model: str | None
    language: str | None
    transcript: Path | None

    @property
    def output(self) -> Output:
        return Output(self.transcript, TRANSCRIPT_SUFFIXES)


@dataclass(frozen=True)
class TranscribeOptions(WordOptions):
    """For the commands that transcribe only if asked."""

    transcribe: bool

    @property
    def is_wanted(self) -> bool:
        """Each of the other options implies --transcribe."""
        return any(astuple(self))


_OPTIONS = (
    click.option(
        "--recogniser",
        type=click.Choice(["pocketsphinx", "whisper"], case_sensitive=False),
        help="Whisper makes far fewer errors.  [default: pocketsphinx]",
    ),
    click.option(
        "--whisper-model",
        metavar="NAME|FOLDER",
        help=f"Use Whisper, with this model from Hugging Face or a folder.  [default: {DEFAULT_WHISPER}]",
    ),
    click.option(
        "--language",
        type=str.lower,
        metavar="CODE",
        help="For Whisper, such as en or de.  [default: detected]",
    ),
    click.option("--transcript", type=FILE, help="Save the words to a .txt, .jsonl or .vtt file."),
)
word_options = bundled("words", WordOptions, *_OPTIONS)
transcribe_options = bundled(
    "words",
    TranscribeOptions,
    click.option("--transcribe", is_flag=True, help="Print each source's words."),
    *_OPTIONS,
)
