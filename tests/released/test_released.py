"""Programs written against a release keep working, and what a release stored still opens whole."""

import json

import numpy as np
import pytest

import potato_core as potato
from potato_core.loading import Normalizer
from potato_core.plugins import Source
from potato_core.plugins.provenance import read_provenance
from tests.released import sample
from tests.released.docs import Docs
from tests.released.surface import broken, exported, pinned_lines, shown, surface
from tests.support.numbered_frames import frame_numbers
from tests.support.recordings import WRITERS


def test_what_the_docs_have_shown_stays():
    pinned, now = pinned_lines(), surface(Docs())
    assert broken(pinned, set(now)) == [], "This was released, and has to stay."
    assert sorted(shown(now) - pinned) == [], "The docs show these. Pin them: `python -m tests.released.surface --add`."


def test_every_exported_name_is_in_a_doc():
    docs = Docs()
    modules = {name: getattr(thing, "__module__", "") for name, thing in exported().items()}
    assert [name for name, module in modules.items() if not docs.shows_name(name.rpartition(".")[2], module)] == []


@pytest.mark.parametrize(
    ("line", "holds"),
    [
        ("f(a, b=1, *, c='x', **rest)", True),
        ("f(a, b=1, d=None, *, e=(), c='x', **rest)", True),
        ("f(a, b=1, c='x', **rest)", True),
        ("f(a=0, b=1, *, c='x', **rest)", True),
        ("g(a, b=1, *, c='x', **rest)", False),
        ("f", False),
        ("f(z, b=1, *, c='x', **rest)", False),
        ("f(a, b=2, *, c='x', **rest)", False),
        ("f(a, d=0, b=1, *, c='x', **rest)", False),
        ("f(a, *, b=1, c='x', **rest)", False),
        ("f(a, b=1, *, c='x', d, **rest)", False),
        ("f(a, b=1, **rest)", False),
        ("f(a, b=1, *, c='x')", False),
    ],
)
def test_a_signature_may_gain_only_what_is_optional(line, holds):
    pinned = "f(a, b=1, *, c='x', **rest)"
    assert broken({pinned, "kept", "removed"}, {line, "kept", "added"}) == [pinned] * (not holds) + ["removed"]


@pytest.mark.parametrize(
    "path",
    [*(sample.FOLDER / one for one in WRITERS), *(sample.FOLDER_2 / one for one in WRITERS if one != "manifest")],
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_a_stored_export_opens_whole(path):
    stored, record, writer = potato.open(path), read_provenance(Source(path)), path.name
    assert (record["format"], [episode[1] for episode in record["episodes"]]) == (writer, ["take_0", "take_1"])
    assert (stored.splits["train"], stored.splits["best"], stored.metadata["rig"]) == ([0, 1], [1], "A")
    names = record["fields"][0]["renamed"]
    for before, after in zip(sample.original(), stored, strict=True):
        assert (after.fps, after.instructions) == (12.5, before.instructions)
        assert before.metadata.items() <= after.metadata.items()
        np.testing.assert_array_equal(after.timestamps, before.timestamps)
        np.testing.assert_array_equal(after.extras["start"].read(), before.extras["start"].read(), strict=True)
        for name, signal in before.signals.items():
            kept = after.signals.exact(names.get(name, name))
            assert (kept.names, kept.unit, kept.role) == (signal.names, signal.unit, signal.role)
            np.testing.assert_array_equal(kept[:], signal[:], strict=True)
        colour, depth = (after.streams.exact(names.get(name, name)) for name in before.streams)
        assert (frame_numbers(colour[:]), colour.kind) == (frame_numbers(before.streams["top"][:]), "overhead")
        assert depth.unit == "mm"
        np.testing.assert_allclose(depth[:], before.streams["top_depth"][:], atol=3)


@pytest.mark.parametrize(
    ("folder", "copy"), [(sample.FOLDER, None), (sample.FOLDER_2, None), (sample.FOLDER_2, "rlds")]
)
def test_stored_labels_apply(folder, copy):
    dataset = potato.open(sample.FOLDER / copy) if copy else sample.in_memory(sample.FOLDER)
    episode = dataset.with_labels(folder / "labels.jsonl")[0]
    assert episode.signals["phase"][:].tolist() == ["", "reach", "reach", ""]
    assert [episode.metadata[key] for key in ("outcome", "verdict", "note")] == ["failure", "reject", "slipped"]


def test_a_stored_loader_state_resumes_and_its_normalizer_inverts():
    training = json.loads((sample.FOLDER / "training.json").read_text())
    loader = sample.in_memory(sample.FOLDER).numpy(**sample.LOADER)
    loader.load_state_dict(training["state"])
    assert [[batch["episode"].tolist(), batch["frame"].tolist()] for batch in loader] == training["to_come"] != []
    np.testing.assert_allclose(Normalizer.from_json(training["normalizer"]).invert("action", np.ones(2)), [4, 0])
