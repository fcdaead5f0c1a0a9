"""Set up `.venv` in the checkout, if that is still to do, and run something in it.

    python tools/bootstrap.py demo     or any other streambss command, with its options
    python tools/bootstrap.py test     the tests; further arguments go to pytest, such as `-m long`
    python tools/bootstrap.py lint     ruff on everything, and mypy on the source

Needs only Python 3.11 or later.
"""

import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def run(module: str, *arguments: str, folder: Path | None = ROOT) -> None:
    if status := subprocess.call([PYTHON, "-m", module, *arguments], cwd=folder):
        sys.exit(status)


def install(extra: str | None) -> None:
    """Again only when pyproject.toml has changed."""
    record, wanted = ENVIRONMENT / f"installed-{extra or 'base'}.toml", (ROOT / "pyproject.toml").read_bytes()
    if record.exists() and record.read_bytes() == wanted:
        return
    print(f"installing into {ENVIRONMENT}", file=sys.stderr)
    if not any(PYTHON.parent.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=sys.platform != "win32")
    run(
        "pip",
        "install",
        "--quiet",
        "--disable-pip-version-check",
        "--editable",
        f".[{extra}]" if extra else ".",
    )
    record.write_bytes(wanted)


def main(task: str = "--help", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this script runs before pip can say so)
        sys.exit("streambss needs Python 3.11 or later")
    install(task if task in ("test", "lint") else None)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the command, which ends in its own time
    if task == "test":
        # Three workers, because many tests wait in real time. A later `-m` replaces this one.
        run("pytest", "--numprocesses=3", "--dist=worksteal", "-m", "not long", *arguments)
    elif task == "lint":
        run("ruff", "check")
        run("ruff", "format", "--check")
        run("mypy")
    else:
        run("streambss", task, *arguments, folder=None)


if __name__ == "__main__":
    main(*sys.argv[1:])
