"""The `streambss` command. Commands import the engine only when they run, so that help is quick."""

import atexit
import gc
import logging
import os
import sys

import click

from streambss.cli.commands.calibrate import calibrate
from streambss.cli.commands.demo import demo
from streambss.cli.commands.devices import devices
from streambss.cli.commands.keys import keys
from streambss.cli.commands.listen import listen
from streambss.cli.commands.replay import replay
from streambss.cli.commands.report import report
from streambss.cli.commands.send import send
from streambss.cli.commands.separate import separate
from streambss.cli.commands.subscribe import subscribe
from streambss.cli.commands.synth import synth
from streambss.cli.commands.transcribe import transcribe
from streambss.cli.commands.view import view
from streambss.cli.options import INTERRUPTED
from streambss.core.errors import StreambssError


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
    atexit.register(gc.freeze)  # or Python spends 0.3 s of the exit on collecting Numba's objects
    # Before NumPy is imported. The matrices are small, so further threads would only spin on other cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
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
    except click.Abort as error:
        if isinstance(error.__cause__, EOFError):  # click takes any for the end of a prompt's input
            raise error.__cause__ from None
        sys.exit(INTERRUPTED)
    except StreambssError as error:
        sys.exit(f"streambss: {error}")
    except OSError as error:
        sys.exit(f"streambss: {error.strerror or error}" + (f": {error.filename}" if error.filename else ""))
