"""Open a dataset in the browser, to look at its episodes and label them."""

import argparse
import contextlib
import os
import threading

from potato_core.cli.options import add_source_options, open_source, open_whole, opening_arguments, storage_options
from potato_core.cli.output import note, show
from potato_core.dataset import Dataset
from potato_core.model.runtime.dependencies import require
from potato_core.storage.urls import redact

EXAMPLES = """
    potato view kitchen
    potato view s3://lab/towels.h5 --labels s3://lab/towels.labels.jsonl
    potato view kitchen --no-browser --port 9000
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("url", metavar="URL", help="a dataset or an items file, by path or URL")
    add("--labels", metavar="URL", help="where to save labels (default: potato-labels.jsonl in the working directory)")
    add("--port", type=int, metavar="N", help="the port to listen on (default: the first free one from 8765)")
    add(
        "--host", default="127.0.0.1", help="the address to listen on; if not loopback, visitors need the printed token"
    )
    add("--no-browser", action="store_true", help="only print the address")
    add_source_options(parser)


def run(arguments: argparse.Namespace) -> int:
    package = require("potato_viewer", package="potato-viewer", purpose="`potato view`")
    dataset = _open(arguments)
    where = {"host": arguments.host, "port": arguments.port, "labels": arguments.labels}
    opening = {"storage_options": storage_options(arguments), "source_arguments": _source_arguments(arguments)}
    # Ctrl-C is the normal way to stop the viewer.
    with contextlib.suppress(KeyboardInterrupt), package.Viewer(dataset, **where, **opening) as viewer:
        show(viewer.url)
        note(viewer.labels_notice or f"Labels are saved in {viewer.labels_url}.")
        note("Press Ctrl-C to stop.")
        if not arguments.no_browser:
            import webbrowser

            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=(viewer.url,), daemon=True).start()
        viewer.wait()
    return 0


def _open(arguments: argparse.Namespace) -> Dataset:
    """Open the dataset for the viewer. If `--where` uses a label, labels are applied for the filter only."""
    from potato_core.labels.label import TEXTS
    from potato_core.review.choosing import chosen
    from potato_core.review.expression import Expression

    if None in (arguments.where, arguments.labels) or set(TEXTS).isdisjoint(Expression(arguments.where).names):
        return open_source(arguments.url, arguments)
    whole = open_whole(arguments.url, arguments)
    labelled = whole.with_labels(arguments.labels, storage_options(arguments))
    return whole.select(chosen([labelled.reader], arguments.where, arguments.exclude or ())[0].tolist())


def _source_arguments(arguments: argparse.Namespace) -> list[str]:
    """The arguments that open this dataset in another command, without credentials or a choice of episodes."""
    url = os.path.abspath(arguments.url) if os.path.exists(arguments.url) else redact(arguments.url)
    return [url, *opening_arguments(arguments)]
