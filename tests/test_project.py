"""The project's own promises: its layering, and its manual's examples."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import PATIENCE_S

ROOT = Path(__file__).parents[1]
LAYERS = ["cli", "viz", "synth", "runtime", "io", "engine", "methods", "core"]


def test_imports_go_only_down_the_layers():
    upward = [
        (path.name, imported)
        for rank, layer in enumerate(LAYERS)
        for path in (ROOT / "streambss" / layer).rglob("*.py")
        for imported in re.findall(r"from streambss\.(\w+)", path.read_text("utf-8"))
        if LAYERS.index(imported) < rank
    ]
    assert upward == []


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_first_python_example_separates(page, tmp_path, voices_wav):
    example = re.search(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)[1]
    (tmp_path / "mix.wav").write_bytes(voices_wav.read_bytes())
    said = subprocess.check_output(
        [sys.executable, "-c", example], cwd=tmp_path, text=True, timeout=PATIENCE_S
    )
    assert "separable" in said.split()
