from dataclasses import replace
from pathlib import Path

import click

from streambss.cli.files import PICTURE_SUFFIXES, Output, check_outputs
from streambss.cli.options import FILE, SubscriberOptions, overwrite_option, positive, subscriber_options
from streambss.core.errors import StreambssError
from streambss.core.files import output_file

SIZE = (10, 5.5)  # inches
REDRAWN_MS = 100


@click.command()
@subscriber_options
@click.option(
    "--seconds", type=positive, default="8", metavar="SECONDS", show_default=True, help="Shown at once."
)
@click.option(
    "--out", type=FILE, help="With no window: draw the stream's last seconds, at its end or at Ctrl-C."
)
@overwrite_option
def view(subscriber: SubscriberOptions, seconds: float, out: Path | None, overwrite: bool) -> None:
    """Show each source's trajectory or level live, with the verdict.

    ENDPOINT is by default that of `listen` and `replay`. The engine may start earlier or later,
    and the window goes on to the next one.
    """
    check_outputs([Output(out, PICTURE_SUFFIXES)], overwrite=overwrite)
    import matplotlib as mpl

    from streambss.core.children import lower_priority
    from streambss.io.network.endpoint import default_endpoint
    from streambss.viz.style import STYLE

    subscriber = replace(subscriber, endpoint=subscriber.endpoint or default_endpoint())
    lower_priority()
    with mpl.rc_context(STYLE):
        if out:
            _draw_the_end(subscriber, seconds, out)
        else:
            _show(subscriber, seconds)


def _draw_the_end(subscriber: SubscriberOptions, span_s: float, out: Path) -> None:
    from matplotlib.figure import Figure

    from streambss.cli.subscribing import messages_of
    from streambss.core.stopping import orderly_stop
    from streambss.runtime.watching import Watcher
    from streambss.viz.live_figure import LiveFigure

    watcher, figure = Watcher(messages_of(subscriber), span_s), Figure(SIZE)
    with orderly_stop() as stopping:
        while watcher.thread.is_alive() and not stopping():
            watcher.thread.join(REDRAWN_MS / 1000)
    LiveFigure(figure, str(subscriber.endpoint), span_s).draw(watcher.view())
    with output_file(out, is_atomic=True) as target:
        figure.savefig(target)


def _show(subscriber: SubscriberOptions, span_s: float) -> None:
    from itertools import chain, repeat

    from matplotlib import pyplot as plt

    from streambss.cli.subscribing import messages_of
    from streambss.runtime.watching import Watcher
    from streambss.viz.live_figure import LiveFigure

    figure = plt.figure("streambss", SIZE)
    if figure.canvas.required_interactive_framework is None:
        raise StreambssError(
            "no window can be opened; it takes a display, and Tkinter or `pip install PyQt6`. "
            "Without them, give --out PICTURE.png"
        )
    watcher = Watcher(chain.from_iterable(map(messages_of, repeat(subscriber))), span_s)
    live = LiveFigure(figure, str(subscriber.endpoint), span_s)
    plt.show(block=False)
    while plt.fignum_exists("streambss"):
        live.draw(watcher.view())
        figure.canvas.draw_idle()
        figure.canvas.start_event_loop(REDRAWN_MS / 1000)
