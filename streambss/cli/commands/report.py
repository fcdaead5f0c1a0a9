from pathlib import Path
from typing import TYPE_CHECKING

import click

from streambss.cli.files import Output, check_outputs
from streambss.cli.options import FILE, InputOptions, input_options, overwrite_option
from streambss.core.errors import StreambssError
from streambss.core.files import output_file

if TYPE_CHECKING:
    import numpy as np

    from streambss.engine.separator import Separator
    from streambss.io.sources.source import Source
    from streambss.viz.style import Picture

MOST_VALUES = 2**22  # of a recording, from its start
MOST_ROWS = 2**20


@click.command()
@click.argument("model", type=FILE)
@click.option("--out", type=FILE, help="The page.  [default: the model's name, with .html]")
@click.option("--truth", type=FILE, help="The hidden states of --recording as a table, or its sounds.")
@click.option("--recording", metavar="FILE", help="The mixture that --truth belongs to.")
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
    if bool(truth) != bool(recording):
        raise StreambssError(
            "--truth is compared with the model's σ for a --recording; give both, or neither"
        )
    out = out or model.with_suffix(".html")
    inputs = [model, truth, recording]
    check_outputs([Output(out, (".html", ".htm"))], inputs=inputs, overwrite=overwrite)
    import matplotlib as mpl

    from streambss.engine.separator import Separator
    from streambss.viz.report import page, pictures_of
    from streambss.viz.style import STYLE

    separator = Separator.load(model)
    with mpl.rc_context(STYLE):
        compared = [_against_the_truth(separator, recording, truth, table)] if truth and recording else []
        text = page(model.name, separator, [*pictures_of(separator), *compared])
    with output_file(out, is_atomic=True) as target:
        target.write_text(text, "utf-8", "replace")
    click.echo(f"wrote {out}", err=True)


def _against_the_truth(separator: "Separator", recording: str, truth: Path, table: InputOptions) -> "Picture":
    import numpy as np

    from streambss.cli.engine import check_rate
    from streambss.cli.inputs import open_file
    from streambss.core.numerics.sampling import interpolated
    from streambss.engine.modes import gives_sound
    from streambss.io.sources.tables.table import Table
    from streambss.io.sources.trajectory_file import read_trajectory
    from streambss.viz.truth_figures import truth_picture

    with open_file(recording, table, separator, is_whole=True) as source:
        check_rate(source, separator)
        chunk = separator.transform(_beginning(source))
        began_s = source.began_s if isinstance(source, Table) else 0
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
            f"{truth} and the model's σ for {recording} share {len(shared)} instants; check its times"
        )
    chunk = chunk._replace(time_s=chunk.time_s[shared], sigma=chunk.sigma[shared])
    return truth_picture(chunk, true[shared, :8], names[:8], is_sound)


def _beginning(source: "Source") -> "np.ndarray":
    from itertools import islice

    import numpy as np

    size = 2**16 // source.channels
    return np.vstack([block.samples for block in islice(source.blocks(size), MOST_VALUES // 2**16)])
