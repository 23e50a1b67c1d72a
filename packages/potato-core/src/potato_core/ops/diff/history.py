"""What the exports between an ancestor and a dataset did to its fields, as their records tell it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

Record: TypeAlias = Mapping[str, Any]
FieldKind = Literal["signals", "cameras", "extras"]

# The views that leave values as they are, or whose effect `diff` allows for.
_FOLLOWED = (
    *("rename", "drop", "keep", "cast", "resize", "relabel", "select", "concatenate"),
    *("with_action", "with_state", "with_signal", "with_labels"),
)


@dataclass(frozen=True)
class Past:
    """Where a field came from. `name` is the ancestor's, or the one that it was given when it was `made`."""

    name: str
    made: Literal["joined", "computed", "regenerated"] | None = None
    #: Of a joined field: what the ancestor calls its parts.
    parts: tuple[str, ...] = ()
    lossy_steps: int = 0
    is_cast: bool = False
    is_resized: bool = False
    is_relabelled: bool = False


class History:
    """The records from a dataset back to an ancestor, the latest first. With none, it is the ancestor itself.

    `applied` are changes that the other side has been through as well, and that are therefore not traced.
    """

    def __init__(self, records: Sequence[Record] = (), applied: Sequence[Mapping[str, Any]] = ()) -> None:
        self.records = records
        self._steps: list[tuple[str, Any]] = []
        for record in records:
            self._steps.append(("written", record))
            changes = [change for change in record["changes"] if change not in applied]
            self._steps += [step for change in reversed(changes) for step in change.items()]

    def pasts(self, name: str) -> list[Past]:
        """There are several where an export's sources, or their episodes, did not all have the same fields."""
        return self._traced(Past(name), 0)

    def fate(self, name: str, kind: FieldKind) -> Literal["dropped", "regenerated"] | None:
        """Why the ancestor's field of this name did not arrive, if that was on purpose."""
        names = {name}
        for step, details in reversed(self._steps):
            if step == "rename":
                names = {details.get(one, one) for one in names}
            elif step in ("drop", "keep"):
                kept = names - set(details) if step == "drop" else names & set(details.get(kind, names))
                if not kept:
                    return "dropped"
            elif step == "written":
                for fate in ("dropped", "regenerated"):
                    if any(names & set(layout[fate]) for layout in details["fields"]):
                        return fate
                names = {layout["renamed"].get(one, one) for one in names for layout in details["fields"]}
        return None

    def given_rates(self) -> list[tuple[float, bool]]:
        """Each frame rate that the user gave on the way, the earliest first, and whether timestamps were ignored."""
        given = [details for step, details in reversed(self._steps) if step == "relabel" and details["fps"]]
        return [(details["fps"], details.get("ignore_timestamps", False)) for details in given]

    @property
    def selects(self) -> bool:
        return any(step == "select" for step, _ in self._steps)

    def unfollowed(self) -> list[str]:
        """The views that changed the data itself."""
        return list(dict.fromkeys(step for step, _ in reversed(self._steps) if step not in (*_FOLLOWED, "written")))

    def _traced(self, past: Past, start: int) -> list[Past]:
        pasts = [past]
        for place in range(start, len(self._steps)):
            earlier = (before for one in pasts for before in ((one,) if one.made else self._before(one, place)))
            pasts = list(dict.fromkeys(earlier))
        return pasts

    def _before(self, past: Past, place: int) -> Iterator[Past]:
        (step, details), name = self._steps[place], past.name
        if step == "written":
            past = replace(past, lossy_steps=past.lossy_steps + bool(details["streams"].get(name, {}).get("lossy")))
            for layout in details["fields"]:
                old = _old_name(layout["renamed"], name)
                if name in layout["joined"]:
                    parts = (self._traced(Past(part), place + 1)[0].name for part in layout["joined"][name])
                    yield replace(past, made="joined", parts=tuple(parts))
                elif old in layout["regenerated"] or (old == name and name in layout["renamed"]):
                    yield replace(past, made="regenerated")
                else:
                    yield replace(past, name=old)
        elif step == "rename":
            yield replace(past, name=_old_name(details, name))
        elif step == "with_labels":
            yield replace(past, made="computed") if details["phases"] and name in ("phase", "phase_index") else past
        elif step.startswith("with_") and step in _FOLLOWED and details["name"] == name:
            is_recorded = details.get("parts") == [{"signal": name, "step": "recorded"}]
            yield past if is_recorded else replace(past, made="computed")
        else:
            yield replace(
                past,
                is_cast=past.is_cast or (step == "cast" and name in details),
                is_resized=past.is_resized or (step == "resize" and (isinstance(details, list) or name in details)),
                is_relabelled=past.is_relabelled or (step == "relabel" and name in details["units"]),
            )


def _old_name(renamed: Mapping[str, str], name: str) -> str:
    return next((old for old, new in renamed.items() if new == name), name)
