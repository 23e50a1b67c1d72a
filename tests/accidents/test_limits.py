"""A file that asks for too much is refused by every use, with little memory and time."""

import re
import sys
import zlib
from pathlib import Path

import pytest

from potato_core.model.limits import Limit
from tests.accidents.bombs import BOMBS, one_step
from tests.accidents.children import capped
from tests.accidents.judge import lacks, observe, observe_all
from tests.accidents.uses import Subject, reading
from tests.support.rlds_files import tensor

EVERYDAY = {"false_record_length", "gzip_chunk_past_its_shape", "huge_png", "huge_template_width"}
#: What these ask for is never needed, so the data is simply read.
IGNORED = {"png_text_chunk", "huge_declared_feature"}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")


@pytest.fixture(scope="module")
def _libraries_loaded(bench):
    """Else each child would spend its allowance on imports."""
    for sample in ("lerobot_v3", "array_record"):
        folder = bench.fresh(sample)
        observe_all(Subject(folder / "set", folder / "outputs"))


@linux_only
@pytest.mark.usefixtures("_libraries_loaded")
@pytest.mark.parametrize(
    "name", [pytest.param(one, marks=() if one in EVERYDAY else pytest.mark.slow) for one in BOMBS]
)
def test_a_bomb_is_refused_under_a_cap(bench, name):
    sample, plant = BOMBS[name]
    folder = bench.fresh(sample)
    file = plant(folder)
    url = {".zip": f"zip://::{file}", ".hdf5": file}.get(file.suffix, folder / "set")
    outcomes = capped(lambda: observe_all(Subject(url, folder / "outputs")))
    faults = [f"{use}: {one.crash}" for use, one in outcomes.items() if one.crash]
    refusing = () if name in IGNORED else ("read", "export", "check")
    faults += [f"{use} refuses nothing" for use in refusing if not (outcomes[use].refusals or outcomes[use].warnings)]
    faults += [f"unclear: {text}" for text in outcomes["read"].refusals[:1] if lacks(text, file.name, ".")]
    # Running into the cap is no refusal: without one, the machine would have run out of memory.
    faults += [f"{use}: {text}" for use, one in outcomes.items() for text in one.refusals if "alloc" in text.lower()]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@linux_only
@pytest.mark.slow
def test_the_caps_bind():
    with pytest.raises(AssertionError, match="MemoryError"):
        capped(lambda: bytes(600 << 20))
    with pytest.raises(AssertionError, match="the child died"):
        capped(lambda: sum(range(1 << 60)), seconds=1)


#: A sound sample that each limit applies to.
GOVERNED = {
    Limit.TEXT_BYTES: "manifest",
    Limit.NESTING: "manifest",
    Limit.RECORD_BYTES: "rlds",
    Limit.VALUE_BYTES: "rlds",
    Limit.ARRAY_BYTES: "hdf5_folder",
    Limit.PIXELS: "manifest",
    Limit.FRAMES: "lerobot_v3",
    Limit.EPISODES: "lerobot_v3",
    Limit.FIELDS: "hdf5_folder",
    Limit.FILES: "hdf5_folder",
    Limit.PATH_LENGTH: "lerobot_v3",
}


@pytest.mark.parametrize("limit", Limit)
def test_every_limit_binds_and_can_be_raised(bench, monkeypatch, limit):
    def refusals(maximum):
        folder = bench.fresh(GOVERNED[limit])
        if limit is Limit.VALUE_BYTES:
            one_step(folder, tensor("uint8", -1, encoding="zlib"), zlib.compress(bytes(8)))
        with monkeypatch.context() as patch:
            patch.setenv(limit.variable, str(maximum))
            outcome = observe(reading, Subject(folder / "set", None))
        assert outcome.crash is None
        return outcome.refusals

    assert any(limit.variable in message for message in refusals(1))
    assert refusals(1 << 20) == []


def test_the_manual_lists_every_limit():
    page = (Path(__file__).parents[2] / "docs/bad-input.md").read_text()
    listed = re.findall(r"^\| `(POTATO_LIMIT_\w+)` \| ([\d,]+) \| (.+) \|$", page, re.M)
    assert listed == [(limit.variable, f"{limit.value[0]:,}", limit.value[1]) for limit in Limit]
