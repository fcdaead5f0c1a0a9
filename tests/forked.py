"""Commands run in forks of a process that has already imported the engine, which saves a second each."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from streambss.cli.main import main

PRELOADED = [
    "forked",
    "streambss.cli.display",
    "streambss.methods.states.method",
    "streambss.runtime.pipeline",
]
IS_POSSIBLE = sys.platform == "linux"


def run(arguments, timeout_s, cwd=None):
    """Like `subprocess.run` of `streambss ARGUMENTS`, with its output captured as text."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = context.Process(
            target=_command, args=(arguments, cwd or Path.cwd(), {**os.environ}, outputs)
        )
        process.start()
        process.join(timeout_s)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(arguments, timeout_s)
        return subprocess.CompletedProcess(
            arguments, process.exitcode, *(path.read_text() for path in outputs)
        )


def _command(arguments, cwd, environment, outputs):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["streambss", *arguments]
    main()
