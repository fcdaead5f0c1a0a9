"""A self-contained HTML report on a model, with no scripts or external resources."""

import io
from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import singledispatch
from html import escape

from streambss.core.channels import Redundancy
from streambss.engine.chunk import Chunk
from streambss.engine.names import Layout, listed_sources
from streambss.engine.separator import Separator
from streambss.engine.wording import describe_left_out, listed_left_out
from streambss.io.sources.source import numbered_channels
from streambss.methods.room.method import RoomMethod
from streambss.methods.states.method import StateMethod
from streambss.methods.states.moments.motion import RESOLVED
from streambss.methods.states.sensors.method import SensorsMethod
from streambss.methods.states.verdict.decision import DEPENDENT, INDEPENDENT, MOST_HIDDEN
from streambss.methods.waveform.method import WaveformMethod
from streambss.viz.one_microphone_figures import one_microphone_pictures
from streambss.viz.sensor_figures import channel_weights, sensor_pictures, stored_rows
from streambss.viz.sound_figures import room_pictures, waveform_pictures
from streambss.viz.source_figures import source_pictures
from streambss.viz.state_figures import state_pictures
from streambss.viz.style import VERDICT_COLOURS, Picture

MEANINGS = {
    "rows": "rows tested",
    "dependence": f"between the sources, on unseen rows; separable needs under about {INDEPENDENT}",
    "dependence_error": "its standard error",
    "least_dependence": f"the same for the best map so far; inseparable needs over {DEPENDENT}",
    "distinctness": "what blending the sources again would add; too little, and the answer is not unique",
    "persistence": f"the noisiest coordinate's autocorrelation; under {RESOLVED} it is noise",
    "smoothness": "the correlation of successive steps; −0.5 is noise",
    "unexplained": "the share of the features' variance that σ misses",
    "hidden": f"the variance that σ misses, other than noise; separable needs a share under {MOST_HIDDEN}",
    "unvisited": "the share of combinations of states that never occurred",
    "changed": "whether the newest rows disagree with the rest",
    "seconds": "of sound tested",
    "crosstalk": "the share of the outputs' power that is a copy of another's",
    "newest_crosstalk": "the same in the last two seconds",
    "likeness": "of the outputs' harmonics, which a further source would give both",
    "separation_db": "how far each output's own source is above the others in it",
    "source_dependence": "for each source, the most that it has with another",
    "tie": "the rank correlation of the outputs' loudness",
}
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>streambss: {title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; }}
img {{ max-width: 100%; }}
th, td {{ text-align: left; vertical-align: top; padding: 0 1.5em 0 0; }}
.verdict {{ background: {shade}; padding: 0.7em 1em; }}
</style>
<h1>{title}</h1>
<p class="verdict"><b>{verdict}</b>: {reason}</p>
{sections}
</html>
"""


def pictures_of(separator: Separator, rows: Chunk | None = None) -> Iterator[Picture]:
    """The sources, and then the figures of the separator's method. There are none without a map."""
    if not separator.models_adopted:
        return
    method, weights = separator.method, None
    origin = f"the first {rows.time_s[-1]:,.0f} s of the recording" if rows else "the model's stored steps"
    if isinstance(method, SensorsMethod):
        unread = (Redundancy.EMPTY, Redundancy.DUPLICATE)
        absent = {k for k, channel in separator.left_out_channels.items() if channel.reason in unread}
        weights = channel_weights(
            method, [own for k, own in enumerate(_labels(separator)) if k not in absent]
        )
        if not rows:
            sources, names, columns = separator.sources, separator.names, separator.columns
            rows = Chunk(*stored_rows(method), sources, names, separator.verdict, 0, columns)
    if rows:
        yield from source_pictures(rows, weights, origin)
    yield from _pictures(method, separator.layout)


def _labels(separator: Separator) -> tuple[str, ...]:
    return separator.channel_names or numbered_channels(separator.channels or 0)


@singledispatch
def _pictures(method: object, layout: Layout) -> Iterator[Picture]:
    """Dispatches on the method's type. A type that is not registered has no figures."""
    return iter(())


_pictures.register(StateMethod, state_pictures)
_pictures.register(SensorsMethod, sensor_pictures)
_pictures.register(WaveformMethod, waveform_pictures)


@_pictures.register
def _room_pictures(method: RoomMethod, layout: Layout) -> Iterator[Picture]:
    return one_microphone_pictures(method.model) if method.channels == 1 else room_pictures(method, layout)


def page(title: str, separator: Separator, pictures: Iterable[Picture]) -> str:
    facts = [
        ("input", f"{separator.channels or 0} channel(s) at {separator.settings.rate_hz:g} Hz"),
        ("mode", separator.mode),
        ("columns", ", ".join(separator.channel_names)),
        ("left out", listed_left_out(describe_left_out(separator.left_out_channels, _labels(separator)))),
        ("learnt", f"{separator.learnt_s:.0f} s, in {separator.models_adopted} map(s)"),
        ("sources", listed_sources(separator.dimensions) if separator.models_adopted else "none yet"),
        *((f"profile {name}", f"{own.status}: {own.reason}") for name, own in separator.calibrations.items()),
    ]
    sections = [_table(fact for fact in facts if fact[1]), *map(_section, pictures)]
    if separator.evidence:
        figures = asdict(separator.evidence).items()
        rows = (
            (name, f"{value:.3f}" if isinstance(value, float) else str(value), MEANINGS.get(name, ""))
            for name, value in figures
        )
        sections += ["<h2>The evidence for the verdict</h2>", _table(rows)]
    verdict, reason, *_ = separator.finding(ended=True)
    return PAGE.format(
        title=escape(title),
        shade=VERDICT_COLOURS[verdict],
        verdict=verdict,
        reason=escape(reason),
        sections="\n".join(sections),
    )


def _table(rows: Iterable[tuple[str, ...]]) -> str:
    lines = (
        f"<tr><th>{escape(head)}" + "".join(f"<td>{escape(cell)}" for cell in cells) for head, *cells in rows
    )
    return "\n".join(["<table>", *lines, "</table>"])


def _section(picture: Picture) -> str:
    picture.figure.savefig(image := io.BytesIO(), format="png", dpi=110)
    title, source = escape(picture.title), f"data:image/png;base64,{b64encode(image.getvalue()).decode()}"
    return f'<h2>{title}</h2>\n<p>{escape(picture.caption)}</p>\n<img alt="{title}" src="{source}">'
