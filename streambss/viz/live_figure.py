"""Scrolling trajectories or levels, under the verdict and its reason."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from streambss.runtime.watching import StreamView, Trace
from streambss.viz.style import VERDICT_COLOURS, colour

SILENT_S = 3.0  # warn after this long without a message; a status normally comes every second
LEVELS_DB = (-70, 0)


class LiveFigure:
    def __init__(self, figure: Figure, endpoint: str, span_s: float) -> None:
        self._figure, self._endpoint, self._span_s = figure, endpoint, span_s
        self._layout: list[tuple] = []
        self._banner = figure.text(0.085, 0.97, "", va="top", fontsize=11)

    def draw(self, view: StreamView) -> None:
        verdict = view.status.verdict if view.status else "learning"
        self._banner.set(text=self._banner_text(view), backgroundcolor=VERDICT_COLOURS.get(verdict, "white"))
        if (layout := [(name, *trace[:2]) for name, trace in view.traces.items()]) != self._layout:
            self._layout = layout
            self._lay_out(view.traces)
        now_s = max((trace.time_s[-1] for trace in view.traces.values()), default=0)
        for axes, trace in zip(self._figure.axes, view.traces.values(), strict=True):
            for line, values in zip(axes.lines, trace.values.T, strict=True):
                line.set_data(trace.time_s, values)
            axes.set_xlim(now_s - self._span_s, now_s)
            # The vertical range only ever widens, so that the plot does not jump about.
            if not trace.is_level and np.isfinite(trace.values).any():
                axes.update_datalim([(now_s, np.nanmin(trace.values)), (now_s, np.nanmax(trace.values))])
                axes.autoscale_view(scalex=False)

    def _lay_out(self, traces: dict[str, Trace]) -> None:
        for axes in self._figure.axes:
            axes.remove()
        grid = self._figure.add_gridspec(len(traces) or 1, left=0.08, right=0.98, top=0.8, hspace=0.2)
        drawn = 0
        for k, (name, trace) in enumerate(traces.items()):
            axes = self._figure.add_subplot(grid[k], ylabel=f"{name}, dB" if trace.is_level else name)
            for _ in trace.columns:
                axes.plot([], [], color=colour(drawn), linewidth=1.2)
                drawn += 1
            if trace.is_level:
                axes.set_ylim(LEVELS_DB)
            elif trace.columns != (f"{name}1",):
                axes.legend(axes.lines, trace.columns, loc="upper left", ncols=3, frameon=True)
            axes.tick_params(labelbottom=k == len(traces) - 1)
            axes.set_xlabel("seconds" * (k == len(traces) - 1))

    def _banner_text(self, view: StreamView) -> str:
        status = view.status
        if status is None:
            return f"waiting for an engine at {self._endpoint}"
        notes = [f"{name} is {finding}" for name, finding in status.profiles.items()]
        notes += [status.fault] if status.fault else []
        notes += [f"{status.dropped_samples} samples dropped"] * bool(status.dropped_samples)
        if status.ended or view.silent_s > SILENT_S:
            notes += [
                "the stream has ended" if status.ended else f"nothing has come for {view.silent_s:.0f} s"
            ]
        lines = [f"{status.verdict}: {status.reason}", "; ".join(notes)]
        return "\n".join(part for line in lines for part in textwrap.wrap(line, 110, max_lines=2))
