"""From the shared options to a separator, and from a finished separator to its model file."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import click

from streambss.cli.files import RECORDING_SUFFIXES, ROW_SUFFIXES, Output, check_outputs
from streambss.cli.options import EngineOptions
from streambss.core.errors import StreambssError
from streambss.core.kernels import before_compiling
from streambss.core.settings import Settings
from streambss.engine.separator import Separator
from streambss.io.sinks.source_paths import is_for_each_source
from streambss.io.sources.source import Source

before_compiling(lambda: click.echo("compiling the kernels, which a later run will not need to", err=True))


def check_files(
    options: EngineOptions,
    recordings: Sequence[str | None],
    more: Sequence[Output] = (),
    *,
    is_whole: bool = False,
) -> None:
    suffixes: tuple[str, ...] = ROW_SUFFIXES
    if options.out and options.remove is not None:
        if is_for_each_source(options.out):
            raise StreambssError("--remove gives one file, the input without those sources; drop {name}")
        if options.out.suffix.lower() in RECORDING_SUFFIXES and not is_whole:
            raise StreambssError(
                f"{options.out} cannot be written live; use `separate`, or write .csv or .wav"
            )
        suffixes += RECORDING_SUFFIXES
    outputs = [Output(options.out, suffixes), Output(options.save_model, updates=options.model), *more]
    inputs = [options.model, *options.profiles, *recordings]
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
                f"{options.model} was learnt with {name} {saved or 'unset'}, not {value}; "
                f"drop that option, or --model"
            )
    if options.freeze and not separator.models_adopted:
        raise StreambssError(f"{options.model} holds no map yet; drop --freeze to go on learning")
    separator.restart()
    separator.frozen = options.freeze
    if options.profiles:
        separator.use_profiles(options.profiles)
    return separator


def separator_for(
    source: Source, options: EngineOptions, loaded: Separator | None, *, for_words: bool = False
) -> Separator:
    if loaded is None:
        settings = {"mode": source.mode or ("room" if for_words else None), **_chosen_settings(options)}
        separator = Separator(rate_hz=source.rate_hz, profiles=options.profiles, **settings)
        separator.channel_names = source.channel_names
        return separator
    check_rate(source, loaded)
    return loaded


def check_rate(source: Source, loaded: Separator) -> None:
    if loaded.settings.rate_hz != source.rate_hz:
        raise StreambssError(
            f"the input is at {source.rate_hz:g} Hz but the model was learnt at "
            f"{loaded.settings.rate_hz:g} Hz; resample the input, or start a new model"
        )


def save_model(separator: Separator, options: EngineOptions) -> None:
    if options.save_model is None:
        return
    if options.save_model.exists() and not separator.models_adopted:
        click.echo(f"no map was learnt, so {options.save_model} stays as it was", err=True)
    else:
        separator.save(options.save_model)


def _chosen_settings(options: EngineOptions) -> dict[str, Any]:
    chosen = {
        field.name: getattr(options, field.name) for field in fields(Settings) if field.name != "rate_hz"
    }
    return {name: value for name, value in chosen.items() if value is not None}
