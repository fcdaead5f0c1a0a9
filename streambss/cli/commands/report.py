from pathlib import Path
from typing import TYPE_CHECKING

import click

from streambss.cli.files import PAGE_SUFFIXES, Output, check_outputs
from streambss.cli.options import FILE, InputOptions, input_options, overwrite_option
from streambss.core.errors import StreambssError

if TYPE_CHECKING:
    import numpy as np

    from streambss.engine.chunk import Chunk
    from streambss.engine.separator import Separator
    from streambss.io.sources.source import Source
    from streambss.viz.style import Picture

MOST_VALUES = 2**22  # of a recording, from its start
MOST_ROWS = 2**20


@click.command()
@click.argument("model", type=FILE)
@click.option("--out", type=FILE, help="The page.  [default: the model's name, with .html]")
@click.option("--truth", type=FILE, help="The hidden states of --recording as a table, or its sounds.")
@click.option("--recording", metavar="FILE", help="Show the sources of this recording.")
@input_options
@overwrite_option
def report(
    model: Path,
    out: Path | None,
    truth: Path | None,
    recording: str | None,
    table: InputOptions,
    overwrite: bool,
) -> None:
    """Draw what a saved MODEL has found, on one self-contained page."""
    if truth and not recording:
        raise StreambssError("--truth is compared with the model's σ for a --recording; give that too")
    out = out or model.with_suffix(".html")
    check_outputs([Output(out, PAGE_SUFFIXES)], inputs=[model, truth, recording], overwrite=overwrite)
    from streambss.cli.reporting import write_report
    from streambss.engine.separator import Separator

    separator = Separator.load(model)
    rows, began_s = _mapped(separator, recording, table) if recording else (None, 0.0)

    def compared() -> "list[Picture]":
        return [_against_the_truth(separator, rows, began_s, truth, table)] if truth and rows else []

    write_report(out, model.name, separator, rows if rows and len(rows.time_s) else None, compared)


def _mapped(separator: "Separator", recording: str, table: InputOptions) -> "tuple[Chunk, float]":
    """The σ of its beginning, and its first time stamp."""
    from streambss.cli.engine import check_rate
    from streambss.cli.inputs import open_file
    from streambss.io.sources.tables.table import Table

    with open_file(recording, table, separator, is_whole=True) as source:
        check_rate(source, separator)
        return separator.transform(_beginning(source)), source.began_s if isinstance(source, Table) else 0


def _against_the_truth(
    separator: "Separator", chunk: "Chunk", began_s: float, truth: Path, table: InputOptions
) -> "Picture":
    import numpy as np

    from streambss.cli.inputs import open_file
    from streambss.core.numerics.sampling import interpolated
    from streambss.engine.modes import gives_sound
    from streambss.io.sources.trajectory_file import read_trajectory
    from streambss.viz.truth_figures import truth_picture

    if is_sound := gives_sound(separator.mode):
        with open_file(str(truth), InputOptions(), None, is_whole=True) as source:
            values = _beginning(source)
        time_s, names = (
            np.arange(len(values)) / source.rate_hz,
            tuple(f"source {k + 1}" for k in range(source.channels)),
        )
    else:
        time_s, values, names = read_trajectory(truth, table.decimal, table.dates)
    true = interpolated(chunk.time_s + began_s, time_s, values)
    shared = np.flatnonzero(np.isfinite(true).all(axis=1))[:MOST_ROWS]
    if len(shared) < 100:
        raise StreambssError(
            f"{truth} and the model's σ for the recording share {len(shared)} instants; check its times"
        )
    chunk = chunk._replace(time_s=chunk.time_s[shared], sigma=chunk.sigma[shared])
    return truth_picture(chunk, true[shared, :8], names[:8], is_sound)


def _beginning(source: "Source") -> "np.ndarray":
    from itertools import islice

    import numpy as np

    size = 2**16 // source.channels
    return np.vstack([block.samples for block in islice(source.blocks(size), MOST_VALUES // 2**16)])
