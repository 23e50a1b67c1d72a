import fsspec
import numpy as np
import pandas
import pytest

import potato_core as potato


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "hdf5/isaaclab_annotated.hdf5",
        "hdf5/robomimic_reach.hdf5",
        "lerobot/cr5_v21_banana",
        "lerobot/reference_v30_all_types",
        "rlds/generated_all_features",
        "rlds/octo_bridge",
    ],
)
def test_an_episode_is_the_same_through_the_filesystem(corpus, name):
    given, found = potato.open(corpus / name)[0], potato.read(f"potato://episodes/000000::{corpus / name}")
    assert (found.episode_id, found.instructions) == (given.episode_id, given.instructions)
    for copy, field in zip(found.fields, given.fields, strict=True):
        assert (copy.name, len(copy)) == (field.name, len(field))
        np.testing.assert_array_equal(copy[-1], field[-1], strict=True)
    for extra in given.extras:
        np.testing.assert_equal(found.extras[extra].read(), given.extras[extra].read())
    fs = fsspec.filesystem("potato", fo=corpus / name)
    assert list(pandas.read_parquet("episodes/000000/series.parquet", filesystem=fs)) == list(given.series)
