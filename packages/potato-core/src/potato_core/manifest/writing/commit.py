"""Finishing an export: `dataset.json`, from the rows that the parts left."""

from potato_core.manifest.locations import DATASET_FILE
from potato_core.manifest.writing.dataset_json import dataset_json
from potato_core.manifest.writing.output import ManifestOutput, rows_file, write_pieces
from potato_core.plugins.writing import Job


def commit(output: ManifestOutput, job: Job) -> None:
    scratch = job.scratch.source()
    rows = (row for number in range(len(output.parts)) for row in scratch.read_json(rows_file(number)))
    write_pieces(job.out / DATASET_FILE, dataset_json(rows, output.splits, output.metadata))
