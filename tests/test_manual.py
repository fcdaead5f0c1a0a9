"""The manual's walk-throughs, run as they are written, and its links."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from streambss.synth.score import rank_score
from support import RECORDINGS, needs_recordings, read_csv, run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("[cd]*/*.md"))]


def follow(page, folder, whisper_model=None):
    """Run the page's `streambss` commands and its Python, and return all that they said."""
    said, text = [], (ROOT / "docs" / page).read_text("utf-8")
    for language, code in re.findall(r"```(bash|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            said.append(run("-c", code, program=[sys.executable], cwd=folder))
        for line in re.findall(r"^streambss (.*)", code, re.MULTILINE):
            smaller = ["--whisper-model", whisper_model] if "whisper" in line else []
            said.append(run(*shlex.split(line), *smaller, cwd=folder))
    assert [done.stderr for done in said if done.returncode] == []
    return "".join(done.stdout + done.stderr for done in said)


@pytest.mark.long
@needs_recordings
def test_a_meeting_becomes_a_transcript(tmp_path, meeting, tiny):
    assert "verdict:    separable" in follow("walkthrough-meeting.md", tmp_path, tiny)
    assert [soundfile.info(path).channels for path in tmp_path.glob("talker-*.flac")] == [1, 1]
    subtitles = (tmp_path / "meeting.vtt").read_text("utf-8")
    voices = [
        re.findall(rf"<v (\w)>.*{word}", subtitles, re.IGNORECASE) for word in ("disposition", "citizen")
    ]
    assert sorted(voices) == [["A"], ["B"]]
    assert "disposition" in (tmp_path / "live.txt").read_text("utf-8")


@pytest.mark.long
@needs_recordings
def test_the_drift_comes_out_of_the_ecg_and_the_beats_stay(tmp_path):
    mne = pytest.importorskip("mne")
    shutil.copytree(RECORDINGS / "instruments", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    assert "A (7-dimensional), B (1-dimensional)" in follow("walkthrough-artefact.md", tmp_path)
    before, *cleaned = (
        mne.io.read_raw(tmp_path / name, verbose="error").get_data("avr", stop=36_000).reshape(12, -1)
        for name in ("ecg_raw.fif", "clean.edf", "clean_raw.fif")
    )
    for after in cleaned:
        assert after.mean(axis=1).std() < 0.3 * before.mean(axis=1).std()
        assert (
            np.corrcoef(*((own - own.mean(axis=1, keepdims=True)).ravel() for own in (before, after)))[0, 1]
            > 0.9
        )


@pytest.mark.long
def test_the_papers_experiment_recovers_both_states(tmp_path):
    assert follow("walkthrough-paper.md", tmp_path).count("verdict:    separable") == 2
    (time_s, sigma), (true_s, truth) = read_csv(tmp_path / "states.csv"), read_csv(tmp_path / "pair.csv")
    assert rank_score(sigma, np.column_stack([np.interp(time_s, true_s, own) for own in truth.T])) > 0.99
    assert "The invariants" in (tmp_path / "pair.html").read_text("utf-8")


def test_every_link_leads_to_a_page_and_a_heading():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8").lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings]
                assert anchor in anchors, (page.name, target, anchor)
