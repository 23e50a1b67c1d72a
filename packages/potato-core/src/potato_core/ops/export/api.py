"""`export` and `merge`."""

import dataclasses
import os
import shutil
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from potato_core.dataset import Dataset
from potato_core.engines import start_engine
from potato_core.model.errors import OptionError, PotatoWarning
from potato_core.opening import Location, as_dataset
from potato_core.ops.export.changes import Changes, apply_changes, labelled_sources
from potato_core.ops.export.images import with_storable_images
from potato_core.ops.export.plan.for_trainer import with_dtypes
from potato_core.ops.export.publish.guards import behind_link
from potato_core.ops.export.report import ExportReport
from potato_core.ops.export.request import ExportRequest, check_writer_options
from potato_core.ops.export.run import run
from potato_core.ops.export.writers import shared_target, target_named
from potato_core.storage import Destination, Source

Sources: TypeAlias = Dataset | Location | Sequence[Dataset | Location]


def export(sources: Sources, out: str | os.PathLike[str], format: str | None = None, **options: Any) -> ExportReport:
    """Write datasets in another format, all or nothing. After an interruption, the same call resumes.

    Args:
        sources: A dataset or a URL, or several, which are concatenated.
        out: Any writable URL.
        format: `lerobot`, `lerobot-v2`, `hdf5`, `rlds`, `manifest`, or a plugin's writer.
        **options: The command line's options, with underscores.

            - `target`, instead of a format: `lerobot`, `openpi`, `groot` or `openvla`. The report then has the `config`
              and the `command` that train on the result. openpi and GR00T take `horizon`, `relative` and `grippers`.
            - Choosing: `episodes`, `where`, `exclude`, `only_usable`, `make_splits`, `seed`, `labels`, `cameras`,
              `signals`, `drop`, `common`, `allow_mixed`.
            - Changing: `fps`, `interpolate`, `max_gap`, `action`, `state`, `rename`, `resize`, `task`, `retask`,
              `fold_tasks`, `trim_idle`, `flip`, `swap_channels`, `cast`, `components`, `units`, `roles`, `robot_type`,
              `rotation`, `max_age`, `stale`. Each takes what the `Dataset` method of that name takes.
            - The writer's own, such as `codec`, `crf` and `lossless`.
            - Running: `overwrite`, `dry_run`, `consumer_check`, `verify_with`, `workers`, `engine`, `storage_options`
              (for the output, and for sources given as URLs), and `on_plan`, which is called with the report before
              anything is written. By default it warns of what will be lost.
    """
    return _start("export", sources, out, format, **options)


def merge(sources: Sources, out: str | os.PathLike[str], format: str | None = None, **options: Any) -> ExportReport:
    """Join datasets into one, and recompute their statistics. It takes `export`'s options.

    The format defaults to the sources'.

    Before any write, every difference between the sources is reported in one `IncompatibleError`.
    """
    return _start("merge", sources, out, format, **options)


def _warn_of_losses(report: ExportReport) -> None:
    for loss in report.losses:
        warnings.warn(loss, PotatoWarning, stacklevel=5)


def _start(
    command: Literal["export", "merge"],
    sources: Sources,
    out: str | os.PathLike[str],
    format: str | None,
    *,
    target: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    labels: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    engine: str = "local",
    on_plan: Callable[[ExportReport], None] = _warn_of_losses,
    **options: Any,
) -> ExportReport:
    changes, settings = Changes(**_take(options, Changes)), _take(options, ExportRequest)
    if (python := settings.get("verify_with")) and not shutil.which(python):
        raise OptionError(f"--verify-with needs a Python interpreter, and {python} is not a program. Check the path.")
    given = [sources] if isinstance(sources, Dataset | str | os.PathLike | Source) else list(sources)
    if not given:
        raise OptionError(f"{command} needs at least one source.")
    trainer = None
    if target is not None or options:
        # Imported here, since importing every trainer would slow down a short merge.
        from potato_core.ops.export.trainers.choice import chosen_trainer

        trainer = chosen_trainer(target, format, options)
    format = trainer.format if trainer else format
    if format is None and command == "export":
        raise OptionError("export needs a format, with --format, or a trainer, with --for (target= in Python).")
    chosen = None if format is None else target_named(format)._replace(trainer=trainer)
    datasets = [as_dataset(source, storage_options=storage_options, verify=True) for source in given]
    datasets = labelled_sources(datasets, labels, storage_options)
    datasets, changes = with_storable_images(datasets, changes, chosen.writer.image_dtypes if chosen else {})
    reader, place = apply_changes(datasets, changes, workers, engine).reader, Destination(out, storage_options)
    if trainer:
        reader, place = with_dtypes(reader, trainer), trainer.place(place)
    chosen = chosen or shared_target(reader)
    check_writer_options(chosen.writer, options)

    request = ExportRequest(command, reader, behind_link(place), chosen, options, **settings)
    probed = None if request.dry_run else request.out
    with start_engine(engine, workers, [reader], probed, [chosen.format]) as started:
        return run(request, started, on_plan)


def _take(options: dict[str, Any], record: type[Changes | ExportRequest]) -> dict[str, Any]:
    """Remove and return the options that are optional fields of `record`."""
    optional = [
        field.name
        for field in dataclasses.fields(record)
        if (field.default, field.default_factory) != (dataclasses.MISSING, dataclasses.MISSING)
    ]
    return {name: options.pop(name) for name in optional if name in options}
