"""From format 1 to format 2."""

import re
from collections.abc import Mapping
from pkgutil import resolve_name

import numpy as np

from streambss.core.arrays import Arrays, FormatError, flattened

Flat = dict[str, np.ndarray]


def profile_from_1(old: Flat) -> Flat:
    return _renamed(_with_vectors(old), {r"^take\.": ""})


def model_from_1(old: Flat) -> Flat:
    """Format 1 left out the keys of whatever was absent, and kept reasons as sentences."""
    new = _with_vectors(old)
    _fill(new, {"settings.mode": "", "settings.sources": ()})
    new |= flattened({"settings": {"band_hz": (), "notch_hz": (), "history_s": ()}})
    _as_vector(new, "settings.memory_s")
    # A room's sources were given as the first microphone heard them.
    is_room = new["settings.mode"] == "room" and "progress.channels" in new
    new |= flattened({"settings.as_heard_at": (1,) if is_room else ()})
    if "progress.channels" not in new:
        for key in "samples_seen", "skipped_samples", "rebuild_due":
            del new[f"progress.{key}"]
        return _renamed(new | flattened({"stream.present": False}), _MODEL_KEYS)

    channels, is_sound = int(new["progress.channels"]), new["settings.mode"] in ("room", "waveform")
    if not 1 <= channels <= 64:
        raise FormatError("'progress.channels' is out of range")
    sources = _sounds_from_1(new) if is_sound else _states_from_1(new)
    _reason_from_1(new, sources)
    _mark_present(new, "learnt.assessment.evidence")
    every_channel_kept: Arrays = {
        "gram": np.zeros((channels, channels)),
        "last": np.zeros(channels),
        "kept": np.ones(channels, bool),
        "left_out": [],
    }
    stream: Arrays = {
        "present": True,
        "selector": every_channel_kept,
        "schedule.samples_seen": new["progress.samples_seen"],
        "scales_pcm": is_sound,
        "first_identity": 0,
        "next_identity": 0,
    }
    if new["settings.mode"] == "sensors":
        stream = {**stream, "method.sensors.present": False, "method.filters.present": False}
    new = _renamed(new | flattened({"stream": stream, "profiles": []}), _MODEL_KEYS)
    # Only the method can sum its new moments. As in the table of modes, it is named and not imported.
    return new if is_sound else resolve_name("streambss.methods.states.format_1:with_running_moments")(new)


def _states_from_1(arrays: Flat) -> np.ndarray:
    """Changes `arrays` in place, and returns the dimensions of the model's sources."""
    rows_stored, segment, first_relevant = arrays.pop("learnt.store.clock")
    arrays["learnt.store.segments"] = arrays.pop("learnt.store.label").astype(float)[:, None]
    for key in "features", "published", "segments":
        _unroll(arrays, f"learnt.store.{key}", arrays.pop(f"learnt.store.{key}"), rows_stored)
    arrays |= flattened({"learnt.store": {"segment": segment, "first_relevant": first_relevant}})
    for part in "chart", "model":
        _mark_present(arrays, f"learnt.{part}")
    if arrays["learnt.model.present"]:
        _mark_present(arrays, "learnt.model.prompt")
    if not _has(arrays, "learnt.vigil"):  # the earliest files had no gain to correct
        arrays |= flattened({"learnt.vigil": {"rows": 0, "strays": 0, "run": 0, "log_gain": 0.0}})
    _fill(arrays, {"learnt.matches.length": 0})
    for k in range(int(arrays["learnt.matches.length"])):
        match = f"learnt.matches.{k}"
        del arrays[f"{match}.finding"], arrays[f"{match}.is_signed"]  # both follow from the code
        arrays[f"{match}.code"] = np.array(_code_of(str(arrays.pop(f"{match}.reason")), _MATCH_SENTENCES)[0])
        _as_vector(arrays, f"{match}.identity")
        _mark_present(arrays, f"{match}.standard")
    return arrays.get("learnt.model.sources", np.empty(0, int))


def _sounds_from_1(arrays: Flat) -> np.ndarray:
    """Likewise. The stored sound is dropped."""
    arrays["learnt.samples_seen"] = arrays.pop("learnt.samples.end")
    for part in "invariant_maps", "samples", "published", "fading", "fade_began", "fitted_until":
        _drop(arrays, f"learnt.{part}")
    if _has(arrays, "learnt.assessment.evidence"):
        arrays["learnt.assessment.evidence.separation_db"] = np.empty(0)
    if arrays["settings.mode"] == "room":
        _room_from_1(arrays)
    else:
        _waveform_from_1(arrays)
    empty = {"levels": np.empty(0), "loudest": np.empty(0), "vouched": np.empty(0, bool)}
    _fill(arrays, {"learnt.assessment": empty})
    return np.ones(len(arrays["learnt.model.census.identities"]), int)


def _room_from_1(arrays: Flat) -> None:
    """Its moments had no past windows, so they are of no use. Its map serves until there are new ones."""
    _drop(arrays, "learnt.memory")
    is_fitted = int(arrays["learnt.model.census.heard"]) > 0
    memory: Arrays = {
        "filters": [],
        "echo_moments.present": False,
        "identities": (),
        "microphones": (),
        "moments.present": False,
        "input_power": 0.0,
        "is_provisional": True,
        "least_windows": 400 if is_fitted else 0,  # 6.4 s
        "refused_share": 0.0,
        "usual_crosstalk": 1.0,
        "suspects_move": False,
    }
    arrays |= flattened({"learnt.memory": memory, "learnt.model.is_provisional": False})


def _waveform_from_1(arrays: Flat) -> None:
    """It undid no high-pass, and the integrals of its blocks are unknown."""
    count, _, channels = arrays["learnt.memory.blocks"].shape
    added: Arrays = {
        "memory": {"drifts": np.zeros((count, 6, 3, channels)), "drift_variances": np.full(count, np.inf)},
        "model.high_pass": {"coefficients": np.empty((0, channels)), "rest": np.zeros(channels)},
        "front_end.present": False,
    }
    arrays |= flattened({"learnt": added})


def _drop(arrays: Flat, part: str) -> None:
    for key in [key for key in arrays if key == part or key.startswith(f"{part}.")]:
        del arrays[key]


def _reason_from_1(arrays: Flat, sources: np.ndarray) -> None:
    """The figures come from the evidence where it has them, and otherwise from the sentence."""
    sentence = str(arrays.pop("learnt.assessment.reason"))
    code, quoted = _code_of(sentence, _REASON_SENTENCES)
    figures = {name: float(text) for name, text in quoted.items() if text}
    if code == "single_sound":
        figures = {"residue": 10 ** (figures["decibels"] / 10) if figures else 0.0}
    measured = {"too_many_dimensions": ["hidden"], "noisy_signal": ["unexplained"]}.get(code, [])
    if "(crosstalk" in sentence:
        figures, measured = {"sources": len(sources)}, ["crosstalk"]
    if "(dependence" in sentence:
        figures = {"sources": len(sources), "dimensions": int(sources.sum())}
        measured = ["dependence", "dependence_error", "unvisited"]
    figures |= {name: float(arrays[f"learnt.assessment.evidence.{name}"]) for name in measured}
    reason: Arrays = {"code": code, "names": tuple(figures), "values": tuple(figures.values())}
    arrays |= flattened({"learnt.assessment.reason": reason})


def _code_of(sentence: str, patterns: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    for code, pattern in patterns.items():
        if found := re.match(pattern, sentence):
            return code, found.groupdict()
    raise FormatError(f"{sentence!r:.80} is no reason of format 1")


def _with_vectors(old: Flat) -> Flat:
    """Format 1 gave each item of a tuple a key of its own. Tuples of numbers or names become vectors."""
    new = _renamed(
        old, {rf"^(backlog\.chunks\.\d+)\.{k}\b": rf"\1.{name}" for k, name in enumerate(_CHUNK_FIELDS)}
    )
    for key in [key.removesuffix(".length") for key in new if key.endswith(".length")]:
        if re.fullmatch(r"backlog\.chunks\.\d+", key):
            del new[f"{key}.length"]
        elif not key.endswith(("chunks", "takes", "views", "invariant_maps", "matches")):
            new[key] = np.array([new.pop(f"{key}.{k}") for k in range(int(new.pop(f"{key}.length")))])
    return new


def _renamed(arrays: Flat, rules: Mapping[str, str]) -> Flat:
    def rename(key: str) -> str:
        for pattern, replacement in rules.items():
            key = re.sub(pattern, replacement, key)
        return key

    return {rename(key): value for key, value in arrays.items()}


def _unroll(arrays: Flat, key: str, ring: np.ndarray, end: np.ndarray) -> None:
    """Format 1 kept a ring buffer's rows where they lay, not in time order."""
    arrays[f"{key}.rows"], arrays[f"{key}.end"] = np.roll(ring, -int(end), axis=0), np.array(end)


def _has(arrays: Flat, part: str) -> bool:
    return any(key.startswith(f"{part}.") for key in arrays)


def _mark_present(arrays: Flat, part: str) -> None:
    arrays[f"{part}.present"] = np.array(_has(arrays, part))


def _as_vector(arrays: Flat, key: str) -> None:
    """An optional number becomes a vector of one or none."""
    arrays[key] = np.atleast_1d(arrays.get(key, ()))


def _fill(arrays: Flat, defaults: Arrays) -> None:
    arrays |= flattened(defaults) | arrays


_CHUNK_FIELDS = ("time_s", "sigma", "sources", "names", "verdict", "model", "columns")
_MODEL_KEYS = {  # applied in order
    r"^takes\.": "profiles.",
    r"^progress\.rebuild_due$": "stream.schedule.due_at",
    r"^progress\.": "stream.",
    r"^learnt\.": "stream.method.",
    r"\.laid_from$": ".fitted_rows",
    r"\.prompt\.": ".delay_compensated.",
    r"\.vigil\.log_gain$": ".log_gain",
    r"\.vigil\.strays$": ".vigil.outliers",
    r"\.vigil\.run$": ".vigil.failed_checks",
    r"\.vigil\.": ".monitor.",
    r"\.take\.": ".reference.",
    r"\.standard\.": ".to_standard.",
    r"\.census\.": ".active.",
    r"\.loudest$": ".recent_levels",
    r"\.vouched$": ".confirmed",
    r"\.youth$": ".recency",
}
_REASON_SENTENCES = {  # how each began
    "too_little_data": "too little (data|sound) so far",
    "too_short": "the input was too short",
    "no_signal": "the input is all zero",
    "sources_changed": "the sources have changed",
    "mixture_changed": "the newest data do not fit.*changed$",
    "newly_dependent": "the newest data do not fit",
    "not_unique": "blends of these",
    "independent_motion": r"\d+ sources move",
    "single_state": "a single source with one",
    "single_coupled_source": r"a single source with \d",
    "coupled_states": "the states are coupled",
    "wrong_grouping": "some of these sources",
    "noisy_states": r"fewer than (?P<dimensions>\d+)",
    "noisy_signal": r"\d+% of the signal",
    "too_many_dimensions": r"too many degrees of freedom: (?P<dimensions>\d+)",
    "hidden_dependence": "too many degrees of freedom: these",
    "unvisited_states": r"\d+% of the state space",
    "inexact_map": "the map is still inexact",
    "inconclusive": "not clearly",
    "gain_changed": "the gain has changed",
    "left_surface": "the signal has left",
    "constant_input": "nothing moves:",
    "mostly_still": "the measurements stand still",
    "no_smooth_motion": "nothing moves smoothly",
    "few_values": "the measurements take only",
    "few_directions": r"the measurements vary in fewer than (?P<dimensions>\d+)",
    "poor_coverage": "the motion covers",
    "too_many_gaps": "the stream has too many gaps",
    "independent_sounds": r"\d+ sources sound",
    "single_sound": r"a single source is heard.* at (?P<decibels>-?\d+)?",
    "common_loudness": "the outputs rise and fall",
    "shared_sound": "the outputs still share",
    "sources_unheard": r"only (?P<heard>\d+) of the (?P<sources>\d+)",
    "source_unconfirmed": "a source has yet",
    "too_little_sound": "too little sound to test",
    "silent_channel": r"channel (?P<channel>\d+) is silent",
    "duplicate_channels": "the channels are duplicates",
}
_MATCH_SENTENCES = {
    "too_little_motion": "too little motion",
    "same_motion": "it alone",
    "same_motion_and_signature": "it moves as",
    "several_answers": "both the motion",
    "signature_disagrees": "the motion gives",
    "symmetric_motion": "a source fits as well",
    "several_sources": "several sources",
    "several_profiles": "another profile",
    "other_dimensions": "no source has",
    "other_motion": "no source moves as",
    "inexact_motion": "no source moves quite",
}
