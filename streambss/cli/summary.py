"""What a command says at its end."""

import json
from dataclasses import asdict
from typing import Any

import click

from streambss.cli.inputs import labels_of
from streambss.core.channels import Redundancy
from streambss.engine.modes import MODES
from streambss.engine.names import listed_sources
from streambss.engine.separator import Separator
from streambss.engine.wording import describe_left_out, listed_left_out
from streambss.io.network.messages import describe_sources
from streambss.io.sources.source import Source
from streambss.io.sources.tables.chosen_columns import ChosenColumns
from streambss.io.sources.tables.table import Table


def print_summary(separator: Separator, source: Source, as_json: bool) -> None:
    summary = _summary(separator, source)
    if as_json:
        click.echo(json.dumps(summary))
        return
    channels, linear = separator.channels or 0, summary["linear"]
    is_averaged = channels - len(summary["left_out"]) > 1 and MODES[separator.mode].averages_channels
    averaged = ", averaged" if is_averaged else ""
    # A table's own lines list its constant columns.
    left_out = [
        c for c in summary["left_out"] if not (summary["columns"] and c["reason"] == Redundancy.CONSTANT)
    ]
    shapes = ", ".join(f"{name} {found['shape']}" for name, found in summary["invariants"].items())
    lines = {
        "verdict": summary["verdict"],
        "reason": summary["reason"],
        "sources": summary["sources"] and listed_sources(separator.dimensions),
        "profiles": ("\n" + 12 * " ").join(map(_profile_line, summary["profiles"])),
        "linear": linear and ("yes; --json gives the unmixing matrix" if linear["exist"] else "no"),
        "invariants": shapes and f"{shapes} (for information; the verdict does not rest on them)",
        "input": f"{summary['seconds']:.1f} s of {channels} channel(s){averaged} "
        f"at {summary['rate_hz']:g} Hz, in {summary['mode']} mode",
        "note": ("\n" + 12 * " ").join(summary["notes"]),
        **(_column_lines(summary["columns"], isinstance(source, Table)) if summary["columns"] else {}),
        "left out": listed_left_out(left_out),
        "dropped": summary["dropped_samples"] and f"{summary['dropped_samples']} samples, lost or not finite",
    }
    click.echo("\n".join(f"{name + ':':12}{text}" for name, text in lines.items() if text), err=True)


def _profile_line(profile: dict[str, Any]) -> str:
    source = f" to source {profile['source']}" if profile["source"] else ""
    return f"{profile['name']} is {profile['status']}{source}: {profile['reason']}"


def _column_lines(columns: dict[str, Any], fills_holes: bool) -> dict[str, Any]:
    """Names are quoted, so that no control character of theirs reaches the terminal."""
    return {
        "time": columns["time"] and repr(columns["time"]),
        "used": ", ".join(map(repr, columns["used"])),
        "ignored": ", ".join(f"{column['name']!r} ({column['reason']})" for column in columns["ignored"]),
        "missing": columns["missing_cells"]
        and f"{columns['missing_cells']} cell(s)" + ", interpolated where few are together" * fills_holes,
        "skipped": columns["skipped_rows"]
        and f"{columns['skipped_rows']} row(s) with no new stamp, or no values",
    }


def _dead_channels(separator: Separator, source: Source) -> list[str]:
    """A saved model may rely on a column that never changes in this input."""
    if not (isinstance(source, ChosenColumns) and separator.frozen):
        return []
    dead = (source.labels[k] for k in source.constant_channels if k not in separator.left_out_channels)
    return [
        f"{name!r} is constant, but the model needs it, so the result is poor; learn a new model"
        for name in dead
    ]


def _summary(separator: Separator, source: Source) -> dict[str, Any]:
    linear = separator.linear_sources()
    return {
        **separator.finding(ended=True)._asdict(),
        "sources": describe_sources(separator.dimensions) if separator.models_adopted else [],
        "profiles": [{"name": name, **found._asdict()} for name, found in separator.calibrations.items()],
        "mode": separator.mode,
        "channels": separator.channels,
        "left_out": describe_left_out(separator.left_out_channels, labels_of(source)),
        "columns": source.summary() if isinstance(source, ChosenColumns) else None,
        "rate_hz": separator.settings.rate_hz,
        "seconds": separator.samples_seen / separator.settings.rate_hz,
        "notes": [*source.notes, *_dead_channels(separator, source)],
        "learnt_s": separator.learnt_s,
        "dropped_samples": separator.skipped_samples,
        "models": separator.models_adopted,
        "evidence": separator.evidence and asdict(separator.evidence),
        "linear": linear
        and {
            name: value.tolist() if hasattr(value, "tolist") else value
            for name, value in vars(linear).items()
        },
        "invariants": {
            name: {
                "shape": found.shape,
                "signal_to_noise": found.signal_to_noise,
                "off_manifold": found.off_manifold,
            }
            for name, found in zip(separator.names, separator.invariant_maps, strict=False)
        },
    }
