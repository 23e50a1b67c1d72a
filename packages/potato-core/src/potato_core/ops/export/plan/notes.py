"""What the plan says of the changes on the way: labels, rates overruled, actions computed and gaps filled."""

import contextlib
from collections.abc import Iterator

from potato_core.engines import Engine, batches_of
from potato_core.labels import rejections
from potato_core.model.episode import is_assumed
from potato_core.model.errors import UNUSABLE
from potato_core.model.naming import list_names
from potato_core.model.reader import Reader, lineage
from potato_core.model.schema import Origin
from potato_core.ops.origins import origins_at
from potato_core.transforms.time.resample import Resampled

_MOST_SHOWN = 5
_STEPS = {
    "recorded": "{}",
    "next": "the next frame's {} (its own at the last frame)",
    "delta": "the next frame's {} minus this one's (zero at the last frame)",
}


def remarks(reader: Reader, engine: Engine) -> list[str]:
    sentences = [sentence for view in lineage(reader) for sentence in _of_view(view)]
    if rejected := rejections(reader):
        sentences.append(f"The labels reject {len(rejected):,} of these episodes. --only-usable leaves those out.")
    return [*dict.fromkeys(sentences), *_of_gaps(reader, engine)]


def _of_view(view: Reader) -> Iterator[str]:
    for kind, details in (view.change() or {}).items():
        if kind in ("with_action", "with_state"):
            parts = [_STEPS[part["step"]].format(part["signal"]) for part in details["parts"]]
            yield f"The {kind.removeprefix('with_')} is {', then '.join(parts)}."
        elif kind == "resample" and (kept := [name for name, how in details["interpolate"].items() if how == "record"]):
            yield f"Of {list_names(kept)}, only the command nearest to each frame is kept. --interpolate changes that."
        elif kind == "relabel" and details["fps"] and len(view):
            stated = view.parents()[0].rate()
            if stated and not is_assumed(stated.source) and stated.fps != details["fps"]:
                url = next(origins_at(view, [0])).url or "A source"
                yield f"{url} states {stated.fps:g} fps, and is taken as {details['fps']:g} fps."


def _of_gaps(reader: Reader, engine: Engine) -> Iterator[str]:
    found: dict[Origin, str] = {}
    for view in lineage(reader):
        if isinstance(view, Resampled):
            for batch in engine.map(_gaps_in, view, batches_of(len(view))):
                found |= batch
    kept = [origin for origin in map(reader.origin, range(len(reader))) if origin in found] if found else []
    if kept:
        yield f"Gaps in {len(kept):,} of {len(reader):,} episodes are filled by the samples on either side."
    for origin in kept[:_MOST_SHOWN]:
        yield f"Episode {origin.episode_id} of {origin.url or 'memory'} has no sample of {found[origin]}."
    if len(kept) > _MOST_SHOWN:
        yield "`potato check` lists the other gaps."


def _gaps_in(view: Resampled, positions: range) -> dict[Origin, str]:
    found = {}
    for position in positions:
        # One that cannot be read has been left out by now.
        with contextlib.suppress(*UNUSABLE):
            if gaps := view.gaps(position):
                found[view.origin(position)] = list_names([*map(str, gaps)], 3)
    return found
