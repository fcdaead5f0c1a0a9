"""Write the report, for `report` and for `separate --report`."""

from collections.abc import Callable
from pathlib import Path

import click
import matplotlib as mpl

from streambss.core.files import output_file
from streambss.engine.chunk import Chunk
from streambss.engine.separator import Separator
from streambss.viz.report import page, pictures_of
from streambss.viz.style import STYLE, Picture


def write_report(
    out: Path, title: str, separator: Separator, rows: Chunk | None, more: Callable[[], list[Picture]] = list
) -> None:
    """`rows` are the σ of a recording. Without them, the model's own stored steps are shown."""
    with mpl.rc_context(STYLE):
        text = page(title, separator, [*pictures_of(separator, rows), *more()])
    with output_file(out, is_atomic=True) as target:
        target.write_text(text, "utf-8", "replace")
    click.echo(f"wrote {out}", err=True)
