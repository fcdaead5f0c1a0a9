"""From the shared options to a separator, and from a finished separator to its summary."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from streambss.cli.files import ROW_SUFFIXES, Output, check_outputs
from streambss.cli.options import EngineOptions
from streambss.engine.separator import Separator
from streambss.errors import StreambssError
from streambss.io.messages import describe_sources
from streambss.io.source import Source


def check_files(options: EngineOptions, recording: str | None = None, more: Sequence[Output] = ()) -> None:
    outputs = [Output(options.out, ROW_SUFFIXES), Output(options.save_model, updates=options.model), *more]
    inputs = [options.model, Path(recording) if recording else None]
    check_outputs(outputs, inputs=inputs, overwrite=options.overwrite)


def load_model(options: EngineOptions) -> Separator | None:
    """Ready for a new stream."""
    if options.model is None:
        if options.freeze:
            raise StreambssError("--freeze needs a map to apply; give one with --model")
        return None
    separator = Separator.load(options.model)
    for name, value in _chosen_settings(options).items():
        if value != (saved := getattr(separator.settings, name)):
            raise StreambssError(
                f"{options.model} was learnt with {name} {saved}, not {value}; drop that option, or --model"
            )
    if options.freeze and not separator.models_adopted:
        raise StreambssError(f"{options.model} holds no map yet; drop --freeze to go on learning")
    separator.restart()
    separator.frozen = options.freeze
    return separator


def separator_for(source: Source, options: EngineOptions, loaded: Separator | None) -> Separator:
    if loaded is None:
        return Separator(rate_hz=source.rate_hz, **_chosen_settings(options))
    if loaded.settings.rate_hz != source.rate_hz:
        raise StreambssError(
            f"the input is at {source.rate_hz:g} Hz but {options.model} was learnt at "
            f"{loaded.settings.rate_hz:g} Hz; resample the input, or start a new model"
        )
    return loaded


def save_model(separator: Separator, options: EngineOptions) -> None:
    if options.save_model is None:
        return
    if options.save_model.exists() and not separator.models_adopted:
        click.echo(f"no map was learnt, so {options.save_model} stays as it was", err=True)
    else:
        separator.save(options.save_model)


def print_summary(separator: Separator, as_json: bool) -> None:
    summary = _summary(separator)
    if as_json:
        click.echo(json.dumps(summary))
        return
    channels = separator.channels or 0
    averaged = ", averaged" if channels > 1 and summary["mode"] == "spectral" else ""
    shapes = ", ".join(f"{name} {found['shape']}" for name, found in summary["invariants"].items())
    lines = {
        "verdict": summary["verdict"],
        "reason": summary["reason"],
        "sources": ", ".join(f"{s['name']} ({s['dimensions']}-dimensional)" for s in summary["sources"]),
        "invariants": shapes and f"{shapes} (for information; the verdict does not rest on them)",
        "input": f"{summary['seconds']:.1f} s of {channels} channel(s){averaged}, in {summary['mode']} mode",
        "dropped": summary["dropped_samples"] and f"{summary['dropped_samples']} samples, lost or not finite",
    }
    click.echo("\n".join(f"{name + ':':12}{text}" for name, text in lines.items() if text), err=True)


def _summary(separator: Separator) -> dict[str, Any]:
    verdict, reason = separator.conclusion()
    return {
        "verdict": verdict,
        "reason": reason,
        "sources": describe_sources(separator.dimensions) if separator.models_adopted else [],
        "mode": separator.settings.mode,
        "channels": separator.channels,
        "seconds": separator.samples_seen / separator.settings.rate_hz,
        "learnt_s": separator.learnt_s,
        "dropped_samples": separator.skipped_samples,
        "models": separator.models_adopted,
        "evidence": separator.evidence and asdict(separator.evidence),
        "invariants": {
            name: {
                "shape": found.shape,
                "signal_to_noise": found.signal_to_noise,
                "off_curve": found.off_curve,
            }
            for name, found in zip(separator.names, separator.invariant_maps, strict=False)
        },
    }


def _chosen_settings(options: EngineOptions) -> dict[str, Any]:
    chosen = {name: getattr(options, name) for name in ("mode", "sources", "route", "memory_s")}
    return {name: value for name, value in chosen.items() if value is not None}
