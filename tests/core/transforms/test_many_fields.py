"""Views do work in proportion to the number of fields. Function calls are counted, so no test depends on a clock."""

import sys

import numpy as np
import pytest

import potato_core as potato
from potato_core.model.rows import ArrayRows

VIEWS = {
    "keep": lambda dataset, names: dataset.keep(names),
    "keep by short names": lambda dataset, names: dataset.keep([name.removeprefix("obs/") for name in names]),
    "rename": lambda dataset, names: dataset.rename({name: f"{name}_new" for name in names}),
    "cast": lambda dataset, names: dataset.cast(dict.fromkeys(names, "float32")),
    "with_components": lambda dataset, names: dataset.with_components(dict.fromkeys(names, ("a", "b"))),
    "trim": lambda dataset, names: dataset.trim(1, -1),
    "trim_idle": lambda dataset, names: dataset.trim_idle(names),
    "resample": lambda dataset, names: dataset.resample(20),
    "concatenate": lambda dataset, names: dataset.concatenate(dataset),
}


def calls(view, count):
    values = np.arange(12.0).reshape(6, 2)
    signals = {f"obs/s{number}": values for number in range(count)}
    extras = {f"next_{name}": ArrayRows(values + 2) for name in signals}
    dataset = potato.from_episodes([potato.Episode("0", fps=10, signals=signals, extras=extras)])
    made = 0

    def count_call(frame, event, argument):
        nonlocal made
        made += event in ("call", "c_call")

    before = sys.getprofile()
    sys.setprofile(count_call)
    try:
        changed = view(dataset, list(signals))
        for extra in changed[0].extras.values():
            extra.read()
        for info in changed.schema.signals:
            changed.reader.column(info.name, [0])
    finally:
        sys.setprofile(before)
    return made


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_ten_times_the_fields_take_at_most_twelve_times_the_calls(view):
    # The first use imports the view and fills the caches of names.
    calls(view, 100)
    assert calls(view, 100) <= 12 * calls(view, 10)
