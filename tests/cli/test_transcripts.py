"""Transcription through the commands. Whisper comes only from the local cache."""

import json
import re

import numpy as np
import pytest
import soundfile

from streambss import StreambssError
from streambss.io.words.transcriber import Transcriber
from streambss.io.words.whisper import Whisper, whisper_recogniser
from support import RECORDINGS, assert_refused, needs_recordings, run, speech, summary

SAID = {  # some of the words in each reader's first seconds
    "libri_19_f": {"chapter", "disposition", "naturally", "habits"},
    "libri_26_m": {"written", "citizen", "continued", "while", "london"},
}


@pytest.fixture
def hiss(tmp_path):
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, 8000), 16_000)
    return tmp_path / "hiss.wav"


def words_in(text):
    return set(re.findall(r"\w+", text.lower()))


def assert_each_reader_has_a_source(phrases, least):
    sources = dict.fromkeys(phrase["source"] for phrase in phrases)
    heard = [words_in(" ".join(p["words"] for p in phrases if p["source"] == own)) for own in sources]
    (right, wrong), (also_wrong, also_right) = ([len(own & said) for said in SAID.values()] for own in heard)
    assert (min(right, also_right) >= least, wrong, also_wrong) == (True, 0, 0), phrases


@pytest.mark.parametrize("command", ["separate", "replay", "listen", "transcribe"])
def test_a_transcript_is_checked_before_any_work(command, hiss, tmp_path):
    arguments = [command, hiss] if command in ("separate", "replay") else [command]
    (old := tmp_path / "old.vtt").write_text("kept")
    assert_refused(run(*arguments, "--transcript", old), "exists", "--overwrite")
    assert_refused(run(*arguments, "--transcript", tmp_path / "new.srt"), ".txt or .jsonl or .vtt")
    assert old.read_text() == "kept"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--language", "de"], "--recogniser whisper"),
        (["--recogniser", "pocketsphinx", "--whisper-model", "any"], "not for PocketSphinx"),
        (["--transcribe", "--json"], "--transcript FILE"),
        (["--transcribe", "--mode", "spectral"], "states, not sound"),
    ],
)
def test_options_that_conflict_are_refused(options, words, hiss):
    assert_refused(run("separate", hiss, *options), words)


def test_the_recognisers_refusal_ends_a_stream_before_it_begins(hiss, tmp_path):
    (old := tmp_path / "old.txt").write_text("kept")
    done = run("replay", hiss, "--language", "de", "--transcript", old, "--overwrite")
    assert_refused(done, "only English")
    assert old.read_text() == "kept"


@needs_recordings
@pytest.mark.long
def test_pocketsphinx_transcribes_one_channel_beside_the_other_outputs(tmp_path):
    soundfile.write(tmp_path / "in.wav", 0.5 * speech("libri_26_m", 8), 16_000)
    outputs = ["--transcript", tmp_path / "words.txt", "--out", tmp_path / "out.wav"]
    assert summary("separate", tmp_path / "in.wav", *outputs)["mode"] == "room"
    assert len(words_in((tmp_path / "words.txt").read_text("utf-8")) & SAID["libri_26_m"]) >= 3
    assert soundfile.info(tmp_path / "out.wav").frames == 8 * 16_000


@needs_recordings
@pytest.mark.long
def test_whisper_gives_each_talkers_words_at_their_times(tiny, meeting, tmp_path):
    done = run("separate", meeting, "--whisper-model", tiny, "--transcript", tmp_path / "words.jsonl")
    phrases = list(map(json.loads, (tmp_path / "words.jsonl").read_text("utf-8").splitlines()))
    assert done.stdout.splitlines() == ["{start_s:.1f}\t{source}\t{words}".format(**p) for p in phrases]
    assert phrases == sorted(phrases, key=lambda phrase: phrase["start_s"])
    assert_each_reader_has_a_source(phrases, 3)
    for phrase in phrases:
        start_s = 0 if phrase["source"] == phrases[0]["source"] else 6
        assert start_s - 0.5 < phrase["start_s"] < phrase["end_s"] < start_s + 8.7


@needs_recordings
@pytest.mark.long
def test_a_live_transcript_survives_a_kill(meeting, tmp_path, start):
    transcribing = start("transcribe", "--transcript", tmp_path / "words.vtt")
    start("replay", meeting, "--speed", 4, "--wait-for", 1)
    _, source, words = transcribing.stdout.readline().rstrip("\n").split("\t")
    transcribing.kill()
    transcribing.wait()
    text = (tmp_path / "words.vtt").read_text("utf-8")
    assert (text.startswith("WEBVTT\n\n"), f"<v {source}>{words}</v>\n\n" in text) == (True, True)


@needs_recordings
@pytest.mark.long
def test_whisper_has_no_words_for_noise_music_silence_or_a_leak(tiny):
    def speakers(**sounds):
        transcriber, values = Transcriber(recogniser, 16_000), np.column_stack(list(sounds.values()))
        phrases = [*transcriber.hear(np.arange(len(values)) / 16_000, values, sounds), *transcriber.finish()]
        return {phrase.source for phrase in phrases}

    recogniser, talker = whisper_recogniser(str(tiny), "en"), speech("libri_27_m", 4)
    for path in (RECORDINGS / "sounds").glob("*.flac"):
        assert speakers(noise=soundfile.read(path, 160_000)[0]) == set(), path
    assert speakers(hiss=np.random.default_rng(0).normal(0, 0.1, 64_000), silence=0 * talker) == set()
    assert speakers(talker=talker, leak=0.1 * talker) == {"talker"}
    assert speakers(faint=0.001 * talker) == {"faint"}


def altered_copy(model, folder, name, **changes):
    """With these changes to the file `name`, or with no file whose name matches it."""
    folder.mkdir()
    for path in model.iterdir():
        if not re.match(name, path.name):
            (folder / path.name).symlink_to(path)
        elif changes:
            (folder / name).write_text(json.dumps(json.loads(path.read_text("utf-8")) | changes))
    return str(folder)


@needs_recordings
@pytest.mark.long
def test_an_english_only_model_is_given_no_task_or_language(tiny, tmp_path):
    folder = altered_copy(tiny, tmp_path / "english", "generation_config.json", is_multilingual=False)
    assert "citizen" in words_in(Whisper(folder, "en").words(speech("libri_26_m", 6)))
    with pytest.raises(StreambssError, match=r"no language 'de'; choose from en$"):
        Whisper(folder, "de")


@needs_recordings
@pytest.mark.long
def test_a_decoder_that_loops_is_stopped(tiny, tmp_path):
    folder = altered_copy(tiny, tmp_path / "stuck", "generation_config.json", sequence_bias=[[[264], 1e3]])
    whisper, sound = Whisper(folder, "en"), speech("libri_26_m", 6)
    assert whisper.text(whisper.decode(whisper.encode(sound), max_new_tokens=3)) == " the the the"
    assert whisper.words(sound) == " the"


@pytest.mark.long
def test_a_bad_model_is_refused_with_its_cause(tiny, tmp_path):
    for model, cause in [
        (str(tmp_path / "no" / "folder"), "no such folder"),
        (altered_copy(tiny, tmp_path / "a", "config.json", model_type="bert"), "a bert model"),
        (altered_copy(tiny, tmp_path / "b", "model|pytorch"), "model.safetensors"),
        (altered_copy(tiny, tmp_path / "c", "tokenizer|vocab|merges"), "a model's folder"),
    ]:
        with pytest.raises(StreambssError, match=f"cannot load the Whisper model .*{cause}"):
            Whisper(model)
