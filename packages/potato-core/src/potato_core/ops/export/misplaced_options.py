"""Refusing a value that one of export's options would accept, but that is clearly meant for another option."""

import math
import os
import re
from collections.abc import Mapping, Sequence

from potato_core.dataset import Dataset
from potato_core.model.errors import OptionError
from potato_core.model.naming import fits_any_field, near_names
from potato_core.transforms.episodes.lookup import tasks_until
from potato_core.transforms.field_names import FieldNames, as_names

_FILE_NAME = re.compile(r"\w+://\S+|\S+\.(txt|jsonl?|csv|ya?ml|parquet|md)", re.IGNORECASE)
_AS_MEANT = "If you do mean it, change the dataset with .{}() in Python, and export that."


def refuse_in_task(sources: Sequence[Dataset], task: object) -> None:
    """`--task` overwrites every instruction, so an OLD=NEW pair or a file name given by mistake would lose them all."""
    if not isinstance(task, str):
        return
    if _FILE_NAME.fullmatch(task) or (os.sep in task and os.path.exists(os.path.expanduser(task))):
        raise OptionError(f"--task takes the instruction itself, and was given a path. {_AS_MEANT.format('with_task')}")
    old, equals, _ = task.partition("=")
    is_rewording = re.match(r"""\s*\{\s*["']""", task) or (equals and " " not in task)
    if equals and not is_rewording:
        tasks = {text for source in sources for text in tasks_until(source.reader, [task])}
        is_rewording = task not in tasks and bool(near_names(old.strip(), tasks))
    if is_rewording:
        raise OptionError(
            f"--task would give every episode the instruction {task!r}. To reword one, use --retask OLD=NEW. "
            + _AS_MEANT.format("with_task")
        )


def refuse_in_rename(sources: Sequence[Dataset], renames: Mapping[str, str]) -> None:
    known = [FieldNames(source.reader) for source in sources] if renames else []
    for old in renames:
        if not any(one.has(old, "field") for one in known) and any(
            old in tasks_until(source.reader, [old]) for source in sources
        ):
            raise OptionError(f"--rename is for fields, and {old!r} is a task. Reword it with --retask OLD=NEW.")


def refuse_in_components(sources: Sequence[Dataset], components: Mapping[str, Sequence[str]]) -> None:
    """Refuse whole signals' names in `--components`, which only labels components. The user wants to join them."""
    for source in sources if components else ():
        signals = source.schema.signals
        vectors = [info.name for info in signals if math.prod(info.row_shape) > 1]
        for field, given in components.items():
            names = set(as_names(given))
            is_reordering = any(names <= set(info.names or ()) for info in signals)
            are_signals = all(fits_any_field(name, (info.name for info in signals)) for name in names)
            if are_signals and not is_reordering and any(fits_any_field(name, vectors) for name in names):
                raise OptionError(
                    f"--components names the parts of {field}, and was given the names of whole signals. "
                    f"To join those, use --state or --action. {_AS_MEANT.format('with_components')}"
                )


def refuse_in_size(sources: Sequence[Dataset], resize: object) -> None:
    """A size whose aspect ratio is exactly the inverse of the cameras' has its height and width swapped by mistake."""
    for camera, size in resize.items() if isinstance(resize, Mapping) else [(None, resize)]:
        match size:
            case (int(height), int(width)) if height != width:
                shapes = [
                    info.frame_shape
                    for source in sources
                    for info in source.schema.streams
                    if info.frame_shape and (camera is None or fits_any_field(str(camera), [info.name]))
                ]
                if shapes and all(rows * height == columns * width for rows, columns, _ in shapes):
                    raise OptionError(
                        f"{camera or 'the first camera'} is {shapes[0][1]} wide and {shapes[0][0]} high, and would be "
                        f"distorted to {width} wide and {height} high. Give --resize {height}x{width} (width first) "
                        f"or resize=({width}, {height}) (height first). {_AS_MEANT.format('resize')}"
                    )
