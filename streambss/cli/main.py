"""The `streambss` command. Commands import the engine only when they run, so that help is quick."""

import logging
import sys

import click

from streambss.cli.calibrate import calibrate
from streambss.cli.demo import demo
from streambss.cli.devices import devices
from streambss.cli.keys import keys
from streambss.cli.listen import listen
from streambss.cli.options import INTERRUPTED
from streambss.cli.replay import replay
from streambss.cli.report import report
from streambss.cli.send import send
from streambss.cli.separate import separate
from streambss.cli.subscribe import subscribe
from streambss.cli.synth import synth
from streambss.cli.transcribe import transcribe
from streambss.cli.view import view
from streambss.errors import StreambssError


@click.group(
    commands=[
        calibrate,
        demo,
        devices,
        keys,
        listen,
        replay,
        report,
        send,
        separate,
        subscribe,
        synth,
        transcribe,
        view,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="streambss")
def streambss() -> None:
    """Separate nonlinearly mixed sources, live and blind. Start with `streambss demo`."""


def main() -> None:
    logging.basicConfig(format="streambss: %(message)s")
    try:
        sys.exit(streambss.main(prog_name="streambss", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "streambss"
        click.echo(f"streambss: {error.format_message()} See `{command} --help`.", err=True)
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(INTERRUPTED)
    except StreambssError as error:
        sys.exit(f"streambss: {error}")
    except OSError as error:
        sys.exit(f"streambss: {error.strerror or error}" + (f": {error.filename}" if error.filename else ""))
