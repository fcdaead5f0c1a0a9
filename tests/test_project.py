"""The project's own promises: its layering, and its manual's examples."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from streambss.core.verdict import ReasonCode
from support import PATIENCE_S

ROOT = Path(__file__).parents[1]
LAYERS = {  # each folder's parts, which import only those after them
    "": ["cli", "viz", "synth", "runtime", "io", "engine", "methods", "core"],
    "methods/states": [
        "sensors",
        "method",
        "whole_recording",
        "fitted",
        "rebuild",
        "likelihood",
        "calibration",
        "drift",
        "fit",
        "verdict",
        "invariants",
        "chart",
        "moments",
        "features",
    ],
}


def sources(folder):
    place = ROOT / "streambss" / folder
    return [
        path.read_text("utf-8")
        for path in (place.rglob("*.py") if place.is_dir() else [place.with_suffix(".py")])
    ]


def imported(folder, package):
    """The parts of `package` that the files in `folder` import."""
    prefix = ".".join(["streambss", *Path(package).parts])
    return set(re.findall(rf"from {prefix}\.(\w+)", "".join(sources(folder))))


@pytest.mark.parametrize("package", LAYERS)
def test_imports_go_only_down_the_layers(package):
    for rank, layer in enumerate(LAYERS[package]):
        assert sources(Path(package, layer))
        assert imported(Path(package, layer), package) <= set(LAYERS[package][rank:]), layer


@pytest.mark.parametrize("method", ["states", "room", "waveform", "common"])
def test_no_method_imports_another_and_the_engine_imports_none(method):
    assert imported(f"methods/{method}", "methods") | {"common"} == {method, "common"}
    assert imported("engine", "methods") == set()


def test_no_two_classes_share_a_name():
    names = re.findall(r"^class (\w+)", "".join(sources("")), re.MULTILINE)
    assert sorted(names) == sorted(set(names))


def test_the_manual_lists_every_reason_code():
    listed = re.findall(r"`(\w+)`", (ROOT / "docs" / "verdicts.md").read_text("utf-8"))
    assert set(ReasonCode) <= set(listed)


@pytest.mark.parametrize(
    ("page", "number"),
    [("README.md", 0), ("docs/python.md", 0), pytest.param("docs/python.md", 2, marks=pytest.mark.long)],
)
def test_the_python_examples_separate(page, number, tmp_path, voices_wav):
    example = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)[number]
    (tmp_path / "example.py").write_text(example, "utf-8")
    (tmp_path / "mix.wav").write_bytes(voices_wav.read_bytes())
    said = subprocess.check_output(
        [sys.executable, "example.py"], cwd=tmp_path, text=True, timeout=PATIENCE_S
    )
    assert "separable" in said.split()
