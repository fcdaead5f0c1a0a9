"""Install the committed project outside the checkout, as a wheel and from a git URL, and run the demo."""

import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

GIT_URL = f"git+{Path(__file__).resolve().parents[1].as_uri()}"


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        venv.create(folder / "env", with_pip=True)
        programs = folder / "env" / ("Scripts" if sys.platform == "win32" else "bin")

        def run(program: str, *arguments: str | Path) -> None:
            subprocess.run([programs / program, *arguments], cwd=folder, check=True)

        pip = ["pip", "--quiet", "--disable-pip-version-check"]
        run(*pip, "wheel", "--no-deps", GIT_URL)
        for source in (next(folder.glob("*.whl")), GIT_URL):
            run(*pip, "install", source)
            run("streambss", "demo", "--seconds", "40")
            run(*pip, "uninstall", "--yes", "streambss")


if __name__ == "__main__":
    main()
