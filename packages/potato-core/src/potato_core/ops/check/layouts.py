"""Fields and rates that change from one episode to the next."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from potato_core.model.naming import list_names
from potato_core.ops.check.codes import finding
from potato_core.plugins.checking import Finding

# Rates that are measured from each episode's timestamps differ a little.
_RATE_TOLERANCE = 0.02
_DROP = "Leave it out with --drop, or choose episodes that agree with --episodes."
_CAST = "--cast gives it one dtype."


class Form(NamedTuple):
    """What must agree for a field of two episodes to go into one batch."""

    dtype: str
    shape: tuple[int, ...]
    names: tuple[str, ...] | None
    unit: str | None


#: Each field's name and form, which is None where it cannot be told.
Layout: TypeAlias = tuple[tuple[str, Form | None], ...]


def check_layouts(users: Mapping[Layout, Sequence[int]], ids: Sequence[str]) -> Iterator[Finding]:
    """Report the episodes that depart from what most have. `users` has the positions with each layout."""
    total = sum(map(len, users.values()))
    having: dict[str, int] = defaultdict(int)
    forms: dict[str, dict[Form, int]] = defaultdict(lambda: defaultdict(int))
    for layout, positions in users.items():
        for name, form in layout:
            having[name] += len(positions)
            if form is not None:
                forms[name][form] += len(positions)
    common = [name for name, count in having.items() if 2 * count >= total]
    usual = {name: max(counts, key=counts.__getitem__) for name, counts in forms.items()}
    for layout, positions in users.items():
        own = dict(layout)
        seen = {
            name: f"is absent here, and present in {having[name]:,} of {total:,} episodes. {_DROP}" for name in common
        }
        seen = {name: words for name, words in seen.items() if name not in own}
        for name, form in layout:
            if 2 * having[name] < total:
                seen[name] = f"is in only {having[name]:,} of {total:,} episodes. {_DROP}"
            elif form is not None and form != (most := usual[name]):
                others = f"{forms[name][most]:,} of {total:,} episodes"
                advice = _CAST if form[1:] == most[1:] else _DROP
                seen[name] = f"has {_unlike(form, most)} here, and {_unlike(most, form)} in {others}. {advice}"
        for name, words in seen.items():
            yield from (finding("fields-differ", f"the field {words}", ids[position], name) for position in positions)


def check_rates(users: Mapping[float, Sequence[int]], ids: Sequence[str]) -> Iterator[Finding]:
    rates = sorted(fps for fps, positions in users.items() for _ in positions)
    usual = rates[len(rates) // 2] if rates else 0
    for fps, positions in users.items():
        if abs(fps - usual) > _RATE_TOLERANCE * usual:
            message = f"the rate is {fps:g} here, and the usual one is {usual:g}. --fps resamples all to one rate."
            yield from (finding("rate-differs", message, ids[position]) for position in positions)


def _unlike(form: Form, other: Form) -> str:
    described = (
        f"dtype {form.dtype}",
        f"shape {form.shape}",
        f"the components {list_names(form.names, 8)}" if form.names else "no component names",
        f"the unit {form.unit}" if form.unit else "no unit",
    )
    return " and ".join(words for words, mine, theirs in zip(described, form, other, strict=True) if mine != theirs)
