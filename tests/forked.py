"""Commands in forks of a process that has already imported the engine, which saves a second for each."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from functools import cache
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path

from streambss.cli.main import main

IS_POSSIBLE = sys.platform == "linux"


class Command:
    """The part of `subprocess.Popen` that the tests use, for `streambss ARGUMENTS` with text in pipes."""

    def __init__(self, arguments, cwd=None):
        (stdout, stdout_end), (stderr, stderr_end) = os.pipe(), os.pipe()
        self.args, self.stdout, self.stderr = arguments, os.fdopen(stdout), os.fdopen(stderr)
        with Connection(stdout_end) as out, Connection(stderr_end) as err:  # these can go to another process
            state = arguments, cwd or Path.cwd(), {**os.environ}, [out, err]
            self._process = _fork_server().Process(target=_command, args=state)
            self._process.start()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            self.kill()
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def communicate(self, timeout=None):
        with ThreadPoolExecutor(2) as pool:
            texts = pool.map(lambda pipe: pipe.read(), [self.stdout, self.stderr])
            self.wait(timeout)
            return tuple(texts)

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self._process.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stdout.close()
        self.stderr.close()
        self.wait()


@cache
def _fork_server():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "warm_engine"])
    with chdir(Path(__file__).parent):  # it looks for those in its working folder, and ignores `sys.path`
        forkserver.ensure_running()
    return context


def _command(arguments, cwd, environment, outputs):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, output in enumerate(outputs, 1):
        with output:
            os.dup2(output.fileno(), descriptor)
    sys.argv = ["streambss", *arguments]
    main()
