"""The stored datasets behind a view."""

from potato_core.model.reader import Reader
from potato_core.plugins.opened import OpenedReader, stored_readers


def stored_datasets(reader: Reader) -> list[OpenedReader]:
    """Each stored dataset behind `reader` once, however often it is drawn on."""
    return list({(opened.source.url, opened.format): opened for opened in stored_readers(reader)}.values())
